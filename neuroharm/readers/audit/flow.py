"""How many people each step removed, as a paper's flow chart gives it."""

from collections import defaultdict

import pandas as pd

from neuroharm.results import Table
from neuroharm.study import Study

_COLUMNS = {
    "step": "What was left out, in the order in which that happened.",
    "scans_removed": "Scans that this step removed.",
    "people_removed": "People who lost their last scan at this step.",
    "people_left": "People who remain after it.",
}


def participant_flow(study: Study) -> Table:
    steps = defaultdict(list)
    for entry in study.history.exclusions:
        if entry.participant_id and entry.region is None:
            steps[entry.reason].append((entry.dataset, entry.participant_id))
    people = set(zip(study.factor("dataset").labels, study.factor("participant_id").labels, strict=True))
    rows: list[tuple[str, int | None, int | None, int]] = []
    # From the end backwards, so that someone with several scans counts where they lose the last.
    for reason, scans in reversed(steps.items()):
        rows.append((reason, len(scans), len(set(scans) - people), len(people)))
        people.update(scans)
    if unselected := study.history.n_unselected:
        rows.append(("not chosen by --participant-label", None, unselected, len(people)))
    rows.append(("in the input", None, None, len(people) + unselected))
    frame = pd.DataFrame(rows[::-1], columns=list(_COLUMNS)).astype(
        {"scans_removed": "Int64", "people_removed": "Int64"}
    )
    return Table(frame, "The people who were left out of every analysis, step by step.", _COLUMNS)
