"""``--exclude``: leaves out the scans that the user's rules match."""

from collections.abc import Sequence

import numpy as np

from neuroharm.errors import NothingSelectedError, UsageError, count, suggestion
from neuroharm.readers.audit.quality import flagged_scans
from neuroharm.study import BoolArray, Exclusion, Study
from neuroharm.study.rules import matching, without_ids


def excluded(study: Study, rules: Sequence[str]) -> Study:
    """Every rule is judged on the whole study. A scan is listed under the first that matches it."""
    keep, exclusions, notes = np.ones(len(study), dtype=bool), list[Exclusion](), []
    for rule in rules:
        matched, reason = _matching(study, rule), f"--exclude {without_ids(rule)}"
        exclusions += study.exclusions_of(matched & keep, reason)
        notes += [] if matched.any() else [f"{reason} matches no scan."]
        keep &= ~matched
    if not keep.any():
        raise NothingSelectedError(
            f"--exclude leaves none of the {count(len(study), 'scan')}. Its rules say whom to leave out."
        )
    return (study if keep.all() else study.take(keep)).with_history(exclusions, notes)


def _matching(study: Study, rule: str) -> BoolArray:
    """``flagged`` is any audit flag, and ``flagged=euler`` one kind, unless a column has that name."""
    word, _, kinds = (part.strip().casefold() for part in rule.partition("="))
    if word != "flagged" or (kinds and "flagged" in map(str.casefold, study.columns)):
        return matching(study, rule, "--exclude")
    flags = flagged_scans(study)
    asked = [kind.strip() for kind in kinds.split(",")] if kinds else list(flags)
    for kind in (kind for kind in asked if kind not in flags):
        raise UsageError(f"--exclude {rule!r}: the audit has no flag {kind!r}. {suggestion(kind, flags)}")
    return np.any([flags[kind] for kind in asked], axis=0)
