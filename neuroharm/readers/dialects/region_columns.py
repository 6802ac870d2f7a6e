"""Which columns of a table are regions. Only names decide, so any rows of a table give the same answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache

from neuroharm.readers import headers
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import words_of
from neuroharm.readers.measures.wanted import wanted_by
from neuroharm.readers.options import ROLES, ReadOptions
from neuroharm.regions import vocabulary
from neuroharm.regions.names import describe, key_of
from neuroharm.regions.region import Atlas, Measure, Region

_ATLASES: dict[str, Atlas] = {
    "desikan": "desikan", "desikankilliany": "desikan", "dk": "desikan", "aparc": "desikan",
    "dkt": "dkt", "dktatlas": "dkt", "aparcdktatlas": "dkt", "dktatlas40": "dkt",
    "destrieux": "destrieux", "a2009s": "destrieux", "aparca2009s": "destrieux",
    "wmparc": "wmparc", "aseg": "aseg",
}  # fmt: skip
_LATERAL = re.compile(
    r"front(?:al|o)|tempor[ao]|pariet|occipit|cingul|insula(?![tn])|cuneus|gyr(?:us|i)|sulc|cortex|lobe"
    r"|hippocamp|amygdal|thalam|caudate|putamen|pallid|accumbens|striat(?:um|al)|calcarine|rhinal|subicul"
    r"|opercul|(?:pre|post|para)central|supramarginal|heschl|rolandic|nucle(?:us|i)|fusiform|\d+networks"
)
_MIDLINE = re.compile(
    r"cerebel|vermis|lobule|ventricle|callos|brainstem|midbrain|medulla(?!r)|raphe(?![rd])|hypothalam|fornix"
    r"|pituitar|periaqueduct"
)
_PARCEL_WORDS = frozenset({"roi", "parcel", "region", "ctx", "voxel", "vertex"})
_NOT_A_MEASURE = frozenset({
    "total", "sum", "mean", "average", "avg", "global", "whole", "ratio", "asym", "asymmetry", "laterality",
    "index", "score", "iq", "qc", "quality", "rating", "flag", "outlier", "count", "id", "name", "date",
    "euler", "holes", "percent", "pct", "std", "sd", "meancurv", "gauscurv", "curv", "foldind", "curvind",
    "thicknessstd", "thickstd", "nvoxels", "grip", "hand", "ear", "eye", "foot", "arm", "leg", "pegboard",
    "tapping", "hearing", "acuity", "epilepsy", "dementia", "lesion", "test", "task", "rt", "accuracy",
})  # fmt: skip
_SERIES = re.compile(r"(\D*)\d+")
_FEATURE_STEMS = frozenset(
    {"", "f", "feat", "feature", "x", "v", "var", "r", "y", "col", "label", "vol", "idp"}
)
_PAIRS_OF_AN_ATLAS = 10
_ASEG_ONLY = ("CC_Posterior", "Optic-Chiasm", "Left-choroid-plexus", "WM-hypointensities")


def atlas_named(name: str | None) -> Atlas | None:
    return _ATLASES.get(key_of(name or ""))


def region_columns(table: RawTable, options: ReadOptions, *, guess: bool = True) -> dict[int, Region]:
    """By column. With ``guess``, a table that names no anatomy may offer a numbered series."""
    wanted = wanted_by(options)
    asked = [m for m in options.measure or {region.measure for region in wanted} if m != "all"]
    measure = table.measure or (asked[0] if asked and (options.measure or len(asked) == 1) else None)
    reserved = frozenset(map(key_of, options.columns(ROLES)))
    regions = _described(table.names, table.atlas, atlas_named(options.atlas), measure)
    listed = table.sidecar.get("Regions")
    if wanted:
        columns = _asked_for(table, regions, [region.name for region in wanted], reserved)
    elif options.regions:
        columns = _asked_for(table, regions, options.regions, reserved)
    elif isinstance(listed, list) and (own := set(map(str, listed)).intersection(table.names)):
        columns = [c for c, name in enumerate(table.names) if name in own and table.keys[c] not in reserved]
    else:
        columns = _recognised(table.names, reserved, guess)
    if options.totals and not wanted:
        totals = [c for c, region in enumerate(regions) if region.is_total and table.keys[c] not in reserved]
        columns = sorted({*columns, *totals})
    return {column: regions[column] for column in columns}


def matches(pattern: str, name: str, region: Region) -> bool:
    return describe(pattern).name == region.name or any(
        (key_of(pattern) == key_of(spelling) and not set(pattern) & set("*?"))
        or fnmatchcase(spelling.casefold(), pattern.casefold())
        for spelling in (name, region.name)
    )


def _asked_for(
    table: RawTable, regions: Sequence[Region], patterns: list[str], reserved: frozenset[str]
) -> list[int]:
    exact = {key_of(describe(pattern).name) for pattern in patterns if not set(pattern) & set("*?")}
    wildcards = [pattern for pattern in patterns if set(pattern) & set("*?")]
    return [
        column
        for column, (name, key, region) in enumerate(zip(table.names, table.keys, regions, strict=True))
        if key not in reserved
        and (
            not exact.isdisjoint((key, key_of(region.name)))
            or (any(matches(x, name, region) for x in wildcards) and not _is_something_else(name, key))
        )
    ]


@lru_cache(maxsize=32)
def _described(
    names: tuple[str, ...], hint: str, asked: Atlas | None, measure: Measure | None
) -> list[Region]:
    atlas = _desikan_or_dkt(names, hint, asked)
    return [describe(name, atlas, measure) for name in names]


def _desikan_or_dkt(names: tuple[str, ...], hint: str, asked: Atlas | None) -> Atlas:
    """The two share 31 names. Only Desikan-Killiany has three more."""
    structures = {region.structure for region in map(describe, names) if region.atlas == "desikan"}
    if not structures.isdisjoint(vocabulary.DESIKAN_ONLY):
        return "desikan"
    if "dkt" in hint.casefold():
        return "dkt"
    if re.search(r"(?i)desikan|[lr]h\.aparc\.[a-z]+$", hint):
        return "desikan"
    if asked in ("desikan", "dkt"):
        return asked
    return "dkt" if len(structures) == len(vocabulary.DKT) else "desikan"


def _is_something_else(name: str, key: str) -> bool:
    return headers.has_other_meaning(key) or (headers.is_stats_corner(name) and not describe(name).atlas)


@lru_cache(maxsize=32)
def _recognised(names: tuple[str, ...], reserved: frozenset[str], guess: bool) -> list[int]:
    regions = {
        column: describe(name)
        for column, (name, key) in enumerate(zip(names, map(key_of, names), strict=True))
        if key not in reserved
        and not (headers.has_other_meaning(key) or (column == 0 and _is_something_else(name, key)))
    }
    known = {column for column, region in regions.items() if region.atlas}
    if not any(regions[column].name in _ASEG_ONLY for column in known):
        # Outside aseg, as in SynthSeg and CAT12, CSF is a total: all the fluid in the skull.
        known = {column for column in known if regions[column].name != "CSF"}
    others = {
        column: replace(region, name=names[column])
        for column, region in regions.items()
        if not region.atlas and _NOT_A_MEASURE.isdisjoint(words_of(names[column]))
    }
    anatomical = _anatomical(others, is_sided=bool(known) or any(r.hemisphere for r in others.values()))
    if known and len(anatomical) < _PAIRS_OF_AN_ATLAS:
        # A few strays among FreeSurfer's regions are most likely sums or scores made from them.
        anatomical = {column for column in anatomical if others[column].hemisphere and others[column].measure}
    found = known | anatomical | _paired(others, alone=not known and (guess or bool(anatomical)))
    return sorted(found or (_series(others) if guess else ()))


def _anatomical(regions: dict[int, Region], is_sided: bool) -> set[int]:
    """Where regions have sides, a column without one must be a midline structure."""
    found = set()
    for column, region in regions.items():
        key, words = key_of(region.name), words_of(region.name)
        is_parcel = not _PARCEL_WORDS.isdisjoint(words) and (
            region.hemisphere or any(map(str.isdigit, words))
        )
        is_lateral = _LATERAL.search(key) and (region.hemisphere or not is_sided)
        if (
            is_parcel
            or is_lateral
            or _MIDLINE.search(key)
            or "pons" in words
            or (region.hemisphere and region.measure)
        ):
            found.add(column)
    return found


def _paired(regions: dict[int, Region], alone: bool) -> set[int]:
    """Sided columns, where there are too many to be grip strength or hearing, or there is nothing else."""
    sided = {c: r for c, r in regions.items() if r.hemisphere}
    sides = Counter(group for group, _ in {(region.group, region.hemisphere) for region in sided.values()})
    pairs = {group for group, count in sides.items() if count == 2}
    if not any(re.search("[a-zA-Z]", group) for group in pairs):
        return set()
    if len(pairs) >= _PAIRS_OF_AN_ATLAS:
        return set(sided)
    return {column for column, region in sided.items() if alone and region.group in pairs}


def _series(regions: dict[int, Region]) -> list[int]:
    """Columns such as f0, f1 ... Questionnaire items are numbered too, so the stem must be a neutral one."""
    series = defaultdict(list)
    for column, region in regions.items():
        if (numbered := _SERIES.fullmatch(key_of(region.name))) and numbered[1] in _FEATURE_STEMS:
            series[numbered[1]].append(column)
    return next(iter(series.values())) if len(series) == 1 else []
