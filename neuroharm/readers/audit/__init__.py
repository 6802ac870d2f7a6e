"""What to know of a study before fitting anything to it.

``usable`` leaves out what no analysis can use. ``audit`` describes the rest, in these tables:

``participants_by_site``
    site, group, is_control, people, scans, female, male, age_mean, age_sd, age_min, age_max.
``audit_groups``
    The same per group over all sites, with sites and age_overlap.
``audit_exclusions``
    kind (scan, region or cell), reason, count.
``audit_confounding``
    group, variable, statistic, value, p_value, confounded: each patient group against the controls.
``audit_quality``
    Per site: scans, freesurfer_versions, euler_median, euler_outliers, gross_outliers, missing_cells,
    missing_head_sizes.
``audit_flags``
    Per flagged scan, so for the files and not for the report: the leading per-scan columns, then flag.

Every table is always there, though it may have no rows. The notes hold ``study.history.notes`` too.
"""

from neuroharm.readers.audit.summary import audit
from neuroharm.study.usability import usable

__all__ = ["audit", "usable"]
