"""In how many ways does each group deviate? Compares groups at equal N, on z from a model that saw neither.

Every table has the columns ``metric`` and ``group``, and one column for each of the metric's settings (for
``endevs``: ``tail``, ``c``, ``q``), which its sidecar lists under ``Settings``. The chosen setting comes
first, and within a setting the controls come first. Several control labels make one group.

``heterogeneity``
    ``metric``, ``group``, ``n``, ``value``, ``ci_low``, ``ci_high``, ``p_value`` (NaN for controls, or with
    no test), then the settings. Sidecar: ``Recipe`` (``equal-n`` or ``paper``), ``Controls`` (their group's
    name), ``GroupSizes`` (people compared, by group), ``Halves``, ``Resamples``, and ``ValueName`` for
    labelling an axis.
``heterogeneity_tests``
    Only where a test ran. For each patient group and setting: ``n``, ``difference`` (patients minus
    controls), ``null_mean``, ``null_sd``, ``p_value``, and ``p_adjusted`` for having tried every setting. A
    group is less heterogeneous than comparable controls where ``difference`` is below ``null_mean``.
``heterogeneity_curves``
    Accumulation curves for the main settings (for ``endevs``: the three tails at the chosen ``c``): ``n``,
    ``value``, ``ci_low``, ``ci_high``; and, the same along a curve, ``growth`` and ``levelled_off``.
``heterogeneity_regions``, ``heterogeneity_people``, ``heterogeneity_groups``
    Details at the main settings, where the metric offers them; the sidecar's ``Details`` names the columns.
    For ``endevs``: each ``region``'s ``share`` of the pooled distribution, to be drawn as a brain map; each
    compared person's ``effective_features``; each whole group's ``alpha``, ``beta`` and ``gamma``.
"""

from neuroharm.analyses.heterogeneity.analysis import compare_zscores, heterogeneity
from neuroharm.analyses.heterogeneity.options import Options

__all__ = ["Options", "compare_zscores", "heterogeneity"]
