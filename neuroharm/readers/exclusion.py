"""``--exclude``: leaves out the scans that the user's rules match."""

import numpy as np

from neuroharm.errors import Caution, NothingSelectedError, UsageError, suggestion
from neuroharm.readers.audit.quality import flagged_scans
from neuroharm.study import BoolArray, Exclusion, Study
from neuroharm.study.rules import matching, without_ids


def excluded(study: Study, rules: list[str]) -> Study:
    """Every rule is judged on the whole study. A scan is listed under the first that matches it."""
    keep, notes, exclusions = np.ones(len(study), dtype=bool), [], list[Exclusion]()
    for rule in rules:
        if (matched := _flagged(study, rule)) is None:
            matched, rule = matching(study, rule, "--exclude"), without_ids(study, rule)
        exclusions += study.exclusions_of(matched & keep, f"matched by --exclude {rule}")
        if not matched.any():
            notes.append(Caution(f"--exclude {rule} matches no scan."))
        keep &= ~matched
    if not keep.any():
        raise NothingSelectedError("--exclude leaves none of the scans. Its rules say whom to leave out.")
    return (study if keep.all() else study.take(keep)).with_history(exclusions, notes)


def _flagged(study: Study, rule: str) -> BoolArray | None:
    """``flagged`` is any audit flag, and ``flagged=euler`` one kind, unless a column has that name."""
    word, _, kinds = (part.strip().casefold() for part in rule.partition("="))
    if word != "flagged" or (kinds and "flagged" in map(str.casefold, study.columns)):
        return None
    flags = flagged_scans(study)
    asked = [kind.strip() for kind in kinds.split(",")] if kinds else list(flags)
    for kind in (kind for kind in asked if kind not in flags):
        raise UsageError(f"--exclude {rule!r}: the audit has no flag {kind!r}. {suggestion(kind, flags)}")
    return np.any([flags[kind] for kind in asked], axis=0)
