"""Which columns of a table are regions. Only names decide, so any rows of a table give the same answer."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from fnmatch import translate

from neuroharm.readers.dialects.headings import Heading, headings_of
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.headers import REGIONS, has_other_meaning
from neuroharm.readers.options import ROLES, ReadOptions
from neuroharm.regions import vocabulary
from neuroharm.regions.names import describe, key_of
from neuroharm.regions.region import Atlas, Region

SETS = frozenset({"known", "cortex", "subcortical"})
_SIDE = re.compile(r"(?i)(^|[\W_])(?:(left|right)|[lr](h?))([\W_]|$)")
_NUMBERED = re.compile(r"([A-Za-z]*)[ _.-]?(\d{1,9})")
_PAIRS_OF_AN_ATLAS, _FEWEST_CODES = 10, 4


def atlas_named(name: str | None) -> Atlas | None:
    return next((atlas for atlas, names in REGIONS.atlases.items() if key_of(name or "") in names), None)


def described(table: RawTable, options: ReadOptions) -> list[Heading]:
    """The table's headings, given what the options say of its measure, atlas and other columns."""
    asked = [m for m in options.measure or {region.measure for region in options.wanted} if m != "all"]
    found = headings_of(table, asked[0] if asked and (options.measure or len(asked) == 1) else None)
    is_dkt = _is_dkt(found, table.atlas, atlas_named(options.atlas))
    reserved = frozenset(map(key_of, options.columns(ROLES)))
    for column, (heading, key) in enumerate(zip(found, table.keys, strict=True)):
        if key in reserved or (heading.role == "total" and key_of(heading.region.name) in reserved):
            found[column] = heading._replace(role="scan", reason="")
        elif is_dkt and heading.region.atlas == "desikan":
            found[column] = heading._replace(region=replace(heading.region, atlas="dkt"))
    return found


def _is_dkt(found: list[Heading], hint: str, asked: Atlas | None) -> bool:
    """DKT and Desikan-Killiany share 31 names. Only the latter has three more."""
    structures = {heading.region.structure for heading in found if heading.region.atlas == "desikan"}
    if not structures.isdisjoint(vocabulary.DESIKAN_ONLY):
        return False
    if "dkt" in hint.casefold() or re.search(r"(?i)desikan|[lr]h\.aparc\.[a-z]+$", hint):
        return "dkt" in hint.casefold()
    return asked == "dkt" if asked in ("desikan", "dkt") else len(structures) == len(vocabulary.DKT)


def region_columns(table: RawTable, options: ReadOptions, *, guess: bool = True) -> list[int]:
    """The columns by which a table holds measures. With ``guess``, coded ones count too."""
    found = described(table, options)
    patterns = [region.name for region in options.wanted] or options.regions or ["known"]
    columns = [column for own in matching(table, found, patterns).values() for column in own]
    if columns or SETS.isdisjoint(patterns):
        return columns
    may_be_coded = guess and not table.atlas.startswith("participants")
    return recognised(table, found, guess) or (coded(table, found) if may_be_coded else [])


def matching(table: RawTable, found: list[Heading], patterns: list[str]) -> dict[str, list[int]]:
    """The columns that each entry of ``--regions`` means: a name, a pattern, or a range ``FIRST..LAST``."""
    by_name: dict[str, list[int]] = defaultdict(list)
    for column, heading in enumerate(found):
        own = (key_of(heading.region.name),) if not heading.reason else ()
        for spelling in {table.names[column], heading.region.name, table.keys[column], *own}:
            by_name[spelling] += [column] if heading.role != "scan" or heading.region.name in patterns else []

    def meant(pattern: str) -> list[int]:
        ends = [table.names.index(x) for x in pattern.split("..") if ".." in pattern and x in table.names]
        if pattern in by_name or not (len(ends) == 2 or "*" in pattern or "?" in pattern):
            keys = (pattern, key_of(pattern), key_of(describe(pattern).name))
            return next((by_name[key] for key in keys if key in by_name), [])
        fits = re.compile(translate(pattern), re.I).match
        within = [c for c, h in enumerate(found) if fits(table.names[c]) or fits(h.region.name)]
        within = list(range(min(ends), max(ends) + 1)) if len(ends) == 2 else within
        free = (c for c in within if found[c].role not in ("scan", "total", "head size"))
        return [column for column in free if not has_other_meaning(table.keys[column])]

    return {pattern: meant(pattern) for pattern in patterns}


def recognised(table: RawTable, found: list[Heading], guess: bool) -> list[int]:
    """With ``guess``, a table that has nothing better may offer a few pairs or a numbered series."""
    listed = table.sidecar.get("Regions")
    if isinstance(listed, list) and (own := set(map(str, listed)).intersection(table.names)):
        return [c for c, name in enumerate(table.names) if name in own and found[c].role != "scan"]
    unknown = {column: heading.region for column, heading in enumerate(found) if heading.role == "unknown"}
    sided = {column: region for column, region in unknown.items() if region.hemisphere}
    columns = {column for column, heading in enumerate(found) if heading.role == "region"}
    columns |= {column for column, region in sided.items() if describe(table.names[column]).measure}
    with_sides = [found[column].region for column in columns if found[column].region.hemisphere]
    anatomical = {column for column in unknown if REGIONS.anatomy.search(table.keys[column])}
    is_alone = len(with_sides) < _PAIRS_OF_AN_ATLAS and not any(region.atlas for region in with_sides)
    paired = _paired(table, sided, is_alone and bool(guess or columns or anatomical & sided.keys()))
    columns |= paired
    if columns and not all(found[column].region.atlas for column in columns):
        columns |= {c for c, region in unknown.items() if REGIONS.midline.fullmatch(key_of(region.structure))}
    if not (with_sides or paired):
        # Structures without a side, such as both hippocampi together.
        whole = {c for c, region in unknown.items() if describe(f"left {region.structure}").atlas}
        columns |= anatomical if len(anatomical) == len(unknown) else whole
        if len(anatomical - columns) >= len(columns):
            columns = set()  # A few familiar names in an atlas that is not known.
    return sorted(columns or (_series(unknown) if guess else ()))


def side_form(name: str) -> tuple[object, ...]:
    """How a heading writes its side, alike for left and right. It is empty for a side glued to the name."""
    side = _SIDE.search(name)
    return (side[1], bool(side[2]), (side[3] or "").lower(), side[4]) if side else ()


def _paired(table: RawTable, sided: dict[int, Region], alone: bool) -> set[int]:
    """Sided columns of one form, where there are too many to be clinical, or there is nothing else."""
    form = {column: side_form(table.names[column]) for column in sided}
    sides = Counter(key[:2] for key in {(form[c], r.group, r.hemisphere) for c, r in sided.items()})
    pairs = Counter(own for (own, group), n in sides.items() if n == 2 and re.search("[a-zA-Z]", group))
    if atlases := {own for own, n in pairs.items() if n >= _PAIRS_OF_AN_ATLAS}:
        return {column for column in sided if form[column] in atlases}
    return {c for c, r in sided.items() if alone and form[c] in pairs and sides[form[c], r.group] == 2}


def _series(regions: dict[int, Region]) -> list[int]:
    """Columns such as f0, f1 ... Questionnaire items are numbered too, so the stem must be a neutral one."""
    series: dict[str, dict[int, int]] = defaultdict(dict)
    for column, region in regions.items():
        numbered = _NUMBERED.fullmatch(region.structure)
        if numbered and (stem := numbered[1].lower()) in REGIONS.parcel_stems + REGIONS.neutral_stems:
            series[stem][column] = int(numbered[2])
    for stem, own in series.items() if len(series) == 1 else ():
        if stem in REGIONS.parcel_stems or (min(own.values()) <= 1 and max(own.values()) < 2 * len(own)):
            return list(own)
    return []


def coded(table: RawTable, found: list[Heading]) -> list[int]:
    """Headings that differ only in their numbers, as UK Biobank's field ids and ADNI's ``ST29SV`` do."""
    shapes = defaultdict(list)
    for column, name in enumerate(table.names):
        if found[column].role == "unknown" and re.search(r"\d", name):
            shapes[re.sub(r"\d+", "0", name)].append(column)
    return sorted(column for own in shapes.values() if len(own) >= _FEWEST_CODES for column in own)
