"""Which of a run's numbers are maps. The NIfTI files and the report's brain figures both come from here."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from neuroharm.errors import PluginError, listing
from neuroharm.outputs.labels import bids_label
from neuroharm.plugin.analysis import analyses_of
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.report.blocks import RegionMap
from neuroharm.results import Results


def region_maps(results: Results) -> list[RegionMap]:
    found = []
    for name, analysis in analyses_of(results).items():
        if analysis and name in results.analyses:
            with blamed_on(analysis):
                found += [entry for entry in analysis.maps(results) if entry.values.notna().any()]
    whose = _labels(entry.of for entry in found)
    maps = [replace(entry, desc=bids_label(entry.kind) + whose[entry.of]) for entry in found]
    if repeated := [desc for desc, count in Counter(entry.desc for entry in maps).items() if count > 1]:
        raise PluginError(
            f"Several maps are named {listing(repeated)}. Each analysis needs kinds of its own."
        )
    return maps


def _labels(names: Iterable[str]) -> dict[str, str]:
    """``disease A`` becomes ``DiseaseA``, unless that would be another name's label too."""
    plain = {
        name: "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", name))
        for name in names
    }
    counts = Counter(label.lower() for label in plain.values())
    return {
        name: label
        if not name or (0 < len(label) < 40 and counts[label.lower()] == 1)
        else bids_label(name, marked=True)
        for name, label in plain.items()
    }
