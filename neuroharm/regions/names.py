"""From a column's name to the region that it measures."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, lru_cache
from typing import cast

from neuroharm.regions import vocabulary
from neuroharm.regions.region import Atlas, Hemisphere, Measure, Region

SIDES: dict[str, Hemisphere] = {
    "left": "left", "lh": "left", "l": "left", "right": "right", "rh": "right", "r": "right",
}  # fmt: skip
MEASURES: dict[str, Measure] = {
    "volumemm3": "volume", "grayvol": "volume", "volume": "volume", "vol": "volume",
    "thickness": "thickness", "thickavg": "thickness", "thick": "thickness",
    "thck": "thickness", "thk": "thickness",
    "surfacearea": "area", "surfarea": "area", "surfavg": "area", "area": "area",
}  # fmt: skip
_PREFIXES: dict[Hemisphere, tuple[str, str]] = {"left": ("Left", "lh"), "right": ("Right", "rh")}

_SIDE_WORD = re.compile(
    r"(?i:(?<![^\W_])(?:left|right|lh|rh|l|r)(?![^\W_]))|^(?:[Ll]eft|[Rr]ight|lh|rh)(?=[A-Z])"
    r"|(?<=[a-z])(?:Left|Right)$"
)
_UNIT = r"[\W_]+mm\^?[23²³]?[\W_]*"
_FINAL_UNIT = re.compile(rf"(?i){_UNIT}$")
_MEASURE_WORD = re.compile(rf"(?i)[\W_]({'|'.join(MEASURES)})(?:{_UNIT})?$")


def key_of(name: str) -> str:
    """A name without case, spaces or punctuation, which spreadsheets and R change freely."""
    return re.sub(r"[\W_]+", "", name.casefold())


def describe_regions(names: Iterable[str], atlas: Atlas | None = None) -> tuple[Region, ...]:
    """One region per name, in order. ``atlas`` settles names that Desikan-Killiany and DKT share."""
    given = [str(name) for name in names]
    regions = [describe(name, atlas) for name in given]
    # Two spellings of one region stay two columns.
    count = Counter(region.name for region in regions)
    return tuple(
        region if count[region.name] == 1 else replace(region, name=name)
        for name, region in zip(given, regions, strict=True)
    )


@lru_cache(maxsize=1 << 15)
def describe(name: str, atlas: Atlas | None = None, measure: Measure | None = None) -> Region:
    """A FreeSurfer region under its version 7 name, or any other under its own.

    ``measure`` stands in where the name does not say what was measured.
    """
    spellings = _spellings()
    key = _region_key(_FINAL_UNIT.sub("", name))
    readings: list[tuple[str, Measure | None]] = [(key, None)]
    readings += [(key.removesuffix(word), said) for word, said in MEASURES.items() if key.endswith(word)]
    for stem, said in readings:
        known = spellings.get(stem)
        if known and known.measure is None:
            return _cortical(known, said or measure, atlas)
        if known and said in (None, known.measure):
            return _cortical(known, known.measure, atlas) if stem.startswith("ctx") else known
    return _foreign(name, measure)


def _region_key(name: str) -> str:
    # Destrieux's "G_and_S" is "G&S" in version 6, and that is "G.S" once R has read it.
    return key_of(re.sub(r"(?i)[\W_]and[\W_]", "", name))


def _cortical(region: Region, measure: Measure | None, atlas: Atlas | None) -> Region:
    suffix = f"_{measure}" if measure else ""
    is_dkt = atlas == "dkt" and region.structure in vocabulary.DKT
    return replace(
        region,
        name=region.name + suffix,
        group=region.structure + suffix,
        measure=measure,
        atlas="dkt" if is_dkt else region.atlas,
    )


def _foreign(name: str, measure: Measure | None) -> Region:
    said = _MEASURE_WORD.search(name)
    # In "Supp_Motor_Area_L" the area is anatomy; only a final word is a measure.
    stem = name[: said.start()] if said else name
    measure = MEASURES[said[1].lower()] if said else measure
    sides = {SIDES[word.lower()] for word in _SIDE_WORD.findall(stem)}
    structure = re.sub(r"([\W_])[\W_]+", r"\1", _SIDE_WORD.sub("", stem)).strip("_-. ()")
    if len(sides) != 1 or not structure:
        return Region(name, stem or name, name, None, measure)
    return Region(name, structure, f"{structure}_{measure}" if said else structure, sides.pop(), measure)


@cache
def _spellings() -> dict[str, Region]:
    """Every known name, by key. The side must lead: AAL's ``Insula_L`` is not FreeSurfer's insula."""
    known = {}
    midline = (*vocabulary.ASEG_MIDLINE, *vocabulary.ASEG_MINOR_MIDLINE)
    for name in (*midline, *vocabulary.ASEG_EMPTY):
        for spelling in (name, *vocabulary.ASEG_ALIASES.get(name, ())):
            known[spelling] = replace(_foreign(name, "volume"), atlas="aseg")
    for word, side in SIDES.items():
        known |= {f"{word}-{spelling}": region for spelling, region in _volumes(side).items()}
        known |= {f"{word}-{region.structure}": region for region in _cortex(side)}
    for side, (_, short) in _PREFIXES.items():
        known |= {f"ctx-{short}-{r.structure}": replace(r, measure="volume") for r in _cortex(side)}
        for structure in vocabulary.DESIKAN:
            name = f"wm-{short}-{structure}"
            known[name] = Region(name, structure, f"wm-{structure}", side, "volume", "wmparc")
    known |= _totals()
    return {_region_key(spelling): region for spelling, region in known.items()}


def _totals() -> dict[str, Region]:
    totals: dict[str, Region] = {}
    for structure, measure in vocabulary.TOTALS.items():
        whole = Region(structure, structure, structure, None, cast(Measure, measure))
        spellings = (structure, *vocabulary.TOTAL_ALIASES[structure])
        # Without a side, "Thickness" heads a long table's values.
        totals |= dict.fromkeys(spellings if measure == "volume" else spellings[:1], whole)
        for word, side in SIDES.items() if structure in vocabulary.SIDED_TOTALS else ():
            name = vocabulary.SIDED_TOTALS[structure].format(_PREFIXES[side][1])
            half = replace(whole, name=name, group=f"{structure}_sides", hemisphere=side)
            totals |= {f"{word}-{spelling}": half for spelling in spellings}
    return totals


def _volumes(side: Hemisphere) -> dict[str, Region]:
    volumes: dict[str, Region] = {}
    white = vocabulary.UNSEGMENTED_WHITE_MATTER
    for structure in (*vocabulary.ASEG_PAIRED, *vocabulary.ASEG_MINOR_PAIRED, white):
        atlas: Atlas = "wmparc" if structure == white else "aseg"
        region = Region(f"{_PREFIXES[side][0]}-{structure}", structure, structure, side, "volume", atlas)
        volumes |= dict.fromkeys((structure, *vocabulary.ASEG_ALIASES.get(structure, ())), region)
    return volumes


def _cortex(side: Hemisphere) -> list[Region]:
    atlases: dict[Atlas, tuple[str, ...]] = {"desikan": vocabulary.DESIKAN, "destrieux": vocabulary.DESTRIEUX}
    return [
        Region(f"{_PREFIXES[side][1]}_{structure}", structure, structure, side, None, atlas)
        for atlas, structures in atlases.items()
        for structure in structures
    ]
