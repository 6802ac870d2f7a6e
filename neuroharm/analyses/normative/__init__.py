"""Out-of-sample z for everyone, how well the norms fit, and where each group deviates.

Tables:

``zscores``
    The per-scan columns, then one z per region.
``normative_fit``
    Per region, on held-out controls: ``region``, ``n``, ``explained_variance``, ``msll``, ``z_mean``,
    ``z_sd``, ``z_skew``, ``z_kurtosis``, ``share_beyond_1.96``, ``share_beyond_3.29``. Explained variance
    and MSLL are empty for a model that cannot turn z into values. Metadata: ``Model``, ``Folds`` (``None``
    for a saved model).
``normative_calibration``
    Held-out controls' z, pooled over regions: ``by`` (``all``, ``site``, ``sex`` or ``age``), ``level``,
    ``n`` (scans), ``z_mean``, ``z_sd``, ``share_beyond_1.96``, ``share_beyond_3.29``.
    Absent with no controls.
``deviation_summary``
    Per scan: the per-scan columns, ``n_regions``, ``n_low``, ``n_high``, ``n_extreme``, ``n_expected``,
    ``extreme_value``, ``extreme_value_p``, ``most_deviant_region``, ``unseen_site`` and one
    ``<covariate>_out_of_range`` per numeric covariate. Metadata: ``Threshold``.
``deviation_groups``
    Per group: ``group``, ``is_control``, ``n``, ``mean_n_low``, ``mean_n_high``, ``mean_n_extreme``,
    ``n_expected``, ``mean_extreme_value``. Metadata: ``Threshold``.
``deviation_regions``
    Per group and region, controls included: ``group``, ``is_control``, ``region``, ``n``, ``mean_z``,
    ``share_low``, ``share_high``; and, against controls with site in the model (empty for controls),
    ``difference``, ``ci_low``, ``ci_high``, ``effect_size``, ``p_value``, ``q_value``.
    Metadata: ``Threshold``.
``centiles``
    Curves for every region at one site, with typical other covariates: ``region``, ``sex`` (where it is a
    covariate), ``age``, then ``p2.5``, ``p25``, ``p50``, ``p75``, ``p97.5``. Metadata: ``Site``,
    ``Covariates``. Absent for voxels, without age, and for a model that cannot turn z into values.
``centile_points``
    To scatter on those curves, for up to 1,000 controls and the few regions that age and the other covariates
    explain best: ``region``, ``sex`` (as above), ``age``, ``value``. Each is the value that has that
    control's out-of-sample z at the curves' site and covariates. Present with ``centiles``, given controls.
"""

from neuroharm.analyses.normative.analysis import normative
from neuroharm.analyses.normative.options import Options

__all__ = ["Options", "normative"]
