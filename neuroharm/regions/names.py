"""From a column's name to the region that it measures."""

import re
from collections.abc import Iterable

from neuroharm.regions.region import Atlas, Region
from neuroharm.regions.vocabulary import ASEG_MIDLINE, DESIKAN


def describe_regions(names: Iterable[str], atlas: Atlas | None = None) -> tuple[Region, ...]:
    """One region per name, in order. ``atlas`` settles names that Desikan-Killiany and DKT share."""
    return tuple(_describe(name, atlas) for name in names)


def _describe(name: str, atlas: Atlas | None) -> Region:
    name = name.replace("Thalamus-Proper", "Thalamus").replace("&", "_and_")
    if cortical := re.fullmatch(r"([lr])h_(.+)_(volume|thickness|area)", name):
        side, structure, measure = cortical.groups()
        atlas = (atlas or "desikan") if structure in DESIKAN else "destrieux"
        return Region(
            name, structure, f"{structure}_{measure}", "left" if side == "l" else "right", measure, atlas
        )
    if paired := re.fullmatch(r"(Left|Right)-(.+)", name):
        return Region(name, paired[2], paired[2], paired[1].lower(), "volume", "aseg")
    if name in ASEG_MIDLINE:
        return Region(name, name, name, None, "volume", "aseg")
    return Region(name, name, name)
