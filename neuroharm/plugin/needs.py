"""Designs that an analysis can declare in ``needs``. Each raises ``DesignError`` if the study lacks it."""

from neuroharm.errors import DesignError
from neuroharm.study import Study


def several_sites(study: Study) -> None:
    """Scans from two sites or more."""
    if len(study.site.present) == 1:
        raise DesignError(
            f"This does not apply: every scan is from one site ({study.site.present[0]}). "
            "If there are several, name their column with --site-column."
        )


def controls(study: Study) -> None:
    """A reference group."""
    if not study.is_control.any():
        raise DesignError("There are no controls. Name the reference group with --control-label.")


def two_groups(study: Study) -> None:
    """Two groups or more."""
    if len(study.group.present) < 2:
        raise DesignError(
            f"There are no {'patients' if study.is_control.any() else 'controls'}, so there is nothing to "
            "compare. Name the column of diagnoses with --group-column."
        )
