"""Harmonizes a study, and shows on held-out controls whether that worked.

``harmonized``
    Like ``measures``. Metadata: ``Harmonizer``, ``HarmonizerOptions``, ``FittedOn``, ``GroupTests`` (advice).
``harmonization``
    The evidence in a few rows: ``statistic``, ``before``, ``after``, ``ideal``, ``description``. Statistics:
    ``site_variance`` (median share over regions), ``site_accuracy`` (balanced; ``ideal`` is chance),
    ``<covariate>_effect`` for each covariate (``before`` is 1, ``after`` the share kept),
    ``impossible_values`` (a count) and, where controls were scanned at several sites, ``between_site_cv``.
    Metadata: ``Harmonizer``, ``Folds``, ``HeldOutControls``, ``Sites``.
``harmonization_regions``
    ``region``, ``site_variance_before``, ``site_variance_after``, ``<covariate>_effect_before`` and
    ``<covariate>_effect_after`` (in SDs), ``impossible_values``.
``harmonization_sites``
    ``site``, ``n_controls``, ``offset``, ``ci_low``, ``ci_high``, ``offset_after``: in SDs, averaged over
    regions.
``harmonization_offsets``
    ``site``, ``region``, ``offset``, ``ci_low``, ``ci_high`` in the region's units, and ``offset_sd`` in SDs.

Where there are too few controls to hold any out, ``harmonization`` has ``impossible_values`` alone, the
held-out columns of the other tables are absent, and a note says why.
"""

from neuroharm.analyses.harmonize.analysis import Options, harmonize

__all__ = ["Options", "harmonize"]
