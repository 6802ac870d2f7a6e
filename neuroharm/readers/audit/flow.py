"""What became of everything in the input: each file and column, and the people whom each step removed."""

from collections import Counter, defaultdict
from pathlib import PurePath

import pandas as pd

from neuroharm.errors import listing
from neuroharm.results import Table
from neuroharm.study import Study

_MOST_ALIKE, _MOST_OTHER_COLUMNS = 12, 200


def inputs_table(study: Study) -> Table:
    """It names files, which may hold ids, so the report does not show it."""
    about = {
        "file": "The file or folder. * stands for what differs between like ones.",
        "column": "The column, or some of several; n/a where the row is about the file.",
        "count": "How many like files or columns the row stands for.",
        "role": "What it was taken for.",
        "used": "Whether the study holds it.",
        "reason": "Why it is not used, or a detail of how it is.",
    }
    alike, rows = defaultdict(list), []
    for x in study.history.accounts:
        # Files are alike if they lie equally deep and end alike.
        kind = (x.file.count("/"), PurePath(x.file).suffix) if x.column is None else x.file
        alike[kind, x.role, x.is_used, x.role != "renamed" and x.reason].append(x)
    for own in alike.values():
        first, is_listed = own[0], own[0].column is not None and own[0].role != "region"
        if len(own) <= (_MOST_OTHER_COLUMNS if is_listed else _MOST_ALIKE):
            rows += [(x.file, x.column, 1, x.role, x.is_used, x.reason or None) for x in own]
            continue
        levels = zip(*(PurePath(file).parts for file in {x.file for x in own}), strict=False)
        pattern = PurePath(*(parts[0] if len(set(parts)) == 1 else "*" for parts in levels))
        files = str(pattern) + PurePath(first.file).suffix * (pattern.name == "*")
        names = None if first.column is None else listing((x.column for x in own), 3)
        rows.append((files, names, len(own), first.role, first.is_used, first.reason or None))
    rows.sort(key=lambda row: (row[0], row[1] is not None))
    return Table(pd.DataFrame(rows, columns=list(about)), "What became of each file and column.", about)


def exclusions_table(study: Study) -> Table:
    about = {
        "kind": "Whether whole scans, whole regions or single cells were left out.",
        "reason": "Why.",
        "count": "How many. exclusions.tsv names them.",
    }
    lost = ((x.region is None, x.participant_id, x.reason) for x in study.history.exclusions)
    kinds = (("scan" if is_whole else "cell" if who else "region", why) for is_whole, who, why in lost)
    rows = sorted(((*kind, n) for kind, n in Counter(kinds).most_common()), key=lambda row: row[0] != "scan")
    return Table(pd.DataFrame(rows, columns=list(about)), "What reading and checking left out.", about)


def participant_flow(study: Study) -> Table:
    """As a paper's flow chart gives it."""
    about = {
        "step": "What was left out, in the order in which that happened.",
        "scans_removed": "Scans that this step removed.",
        "people_removed": "People who lost their last scan at this step.",
        "people_left": "People who remain after it.",
    }
    steps, rows = defaultdict(list), list[tuple]()
    for entry in (x for x in study.history.exclusions if x.participant_id and x.region is None):
        steps[entry.reason].append((entry.dataset, entry.participant_id))
    people = set(zip(study.factor("dataset"), study.factor("participant_id"), strict=True))
    # From the end backwards, so that someone with several scans counts where they lose the last.
    for reason, scans in reversed(steps.items()):
        rows.append((reason, len(scans), len(set(scans) - people), len(people)))
        people.update(scans)
    if unselected := study.history.n_unselected:
        rows.append(("not chosen by --participant-label", None, unselected, len(people)))
    rows.append(("in the input", None, None, len(people) + unselected))
    frame = pd.DataFrame(rows[::-1], columns=list(about)).astype(dict.fromkeys(list(about)[1:3], "Int64"))
    return Table(frame, "The people who were left out of every analysis, step by step.", about)
