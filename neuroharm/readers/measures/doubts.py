"""Stops where the regions are in doubt. Values are a reason to ask, and never decide."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import groupby, takewhile
from string import digits

import numpy as np

from neuroharm.errors import DataError, NeuroharmError, NoInputError, listing, pasteable
from neuroharm.readers.dialects.headings import Heading
from neuroharm.readers.dialects.region_columns import coded, side_form
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.headers import REGIONS, describe_people, words_of
from neuroharm.regions.names import MEASURES, SIDES, describe, key_of

_SAMPLE, _MARGIN = 64, 1.5
_HIGHEST_RATING, _HIGHEST_SCORE = 30, 300
_SMALLEST_BRAIN, _LARGEST_ATLAS = 9e5, 300
_COPY = "named like a copy of a region"
_TURN = "\nIf each row is a region and each column a scan, give --transpose"
_RENAME = "say what they are with --column-names FILE, a table of old and new headings"


def with_copies(table: RawTable, found: list[Heading], chosen: list[int]) -> list[Heading]:
    """Marks the columns that are named as a region is, with a word or two before or after."""
    parts = {c: tuple(words_of(table.names[c])) for c, h in enumerate(found) if h.role == "unknown"}
    sources = {parts[column]: False for column in chosen if column in parts}
    for column in (column for column in chosen if column not in parts and parts):
        own, is_sure = tuple(words_of(table.names[column])), bool(found[column].region.atlas)
        sources |= dict.fromkeys((own, own[:-1] if own and own[-1] in MEASURES else own), is_sure)
    by_affix = defaultdict(list)
    for column, own in parts.items():
        cuts = [cut for n in (1, 2, 3) for cut in ((own[:-n], own[-n:]), (own[n:], own[:n]))]
        for source, affix in [cut for cut in cuts if cut[0] and cut[0] in sources][:1]:
            if not any(word in SIDES for word in affix) and not (len(affix) == 1 and affix[0] in MEASURES):
                by_affix[affix].append((column, sources[source]))
    # In another atlas, one region's name may well start with another's.
    copies, many = set[int](), max(4, len(chosen)) / 3
    for affix, alike in by_affix.items():
        if alike[0][1] or len(alike) >= many or REGIONS.version.fullmatch("_" + "".join(affix)):
            copies.update(column for column, _ in alike)
    # Of versions that have no original, as after a merge or in a table of visits, the first stands for it.
    first: dict[str, int] = {}
    for column in (column for column in chosen if column in parts):
        stem = REGIONS.version.sub("", table.names[column])
        if stem != table.names[column] and describe(stem).atlas and first.setdefault(stem, column) != column:
            copies.add(column)
    return [h._replace(role="repeat", reason=_COPY) if c in copies else h for c, h in enumerate(found)]


def check_left_over(found: dict[RawTable, list[Heading]], chosen: dict[RawTable, list[int]]) -> None:
    """Stop if other columns may be regions, or copies or further versions of the regions."""
    lines, unknown, has_codes = [], [], False
    for table, columns in chosen.items():
        doubts = defaultdict(list)
        for column, heading in enumerate(found[table]):
            if heading.role == "repeat" and _size(table, column, _HIGHEST_RATING):
                doubts[heading.reason].append(column)
        if alike := sorted(_left_over(table, found[table], columns)):
            doubts["like the regions, but not known by name"] = alike
            unknown.append(_ranges(table, alike))
            has_codes |= not set(alike).isdisjoint(coded(table, found[table]))
        lines += [f"{table.label}: {listing(table.names[c] for c in own)}: {x}." for x, own in doubts.items()]
        _check_numbered(table, found[table], columns)
    if lines:
        more = f"To analyse the unknown ones too, give --regions known {' '.join(dict.fromkeys(unknown))}"
        lines += ["To go on without them, give --regions known"]
        lines += [f"For codes, {_RENAME}." if has_codes else more] if unknown else []
        raise DataError("\n".join(["Some columns may be regions, or copies of them.", *lines]))


def no_regions(table: RawTable, found: list[Heading]) -> NeuroharmError:
    numbers = [c for c, h in enumerate(found) if h.role in ("unknown", "other", "unused") and _size(table, c)]
    numeric = dict.fromkeys([column for column in numbers if found[column].role == "unknown"] or numbers)
    start = f"{table.label} has no column that is known as a brain region ({listing(table.names, most=10)})."
    turn = "" if describe_people(*table.keys) else _TURN
    if codes := coded(table, found):
        why = f"Headings such as {table.names[codes[-1]]} may be codes for age or head size too"
        return DataError(f"{start} {why}, so {_RENAME}, or name the regions with --regions.{turn}")
    likely = [column for column in numeric if REGIONS.anatomy.search(table.keys[column])]
    if not likely and sum(_size(table, column, _HIGHEST_SCORE) > 0 for column in numeric) < 4:
        return NoInputError(f"{start} It holds no measures, unless you name them with --regions.")
    likely = [*likely, *_left_over(table, found, likely)] if likely else list(numeric)
    span = [c for c in range(min(likely), max(likely) + 1) if c in numeric or found[c].role == "region"]
    return DataError(f"{start}{turn}\nIf these are the regions, give --regions {_ranges(table, span)}")


def _ranges(table: RawTable, columns: list[int]) -> str:
    """The columns as ``--regions`` takes them, ready for a shell."""
    entries = []
    for _, run in groupby(enumerate(columns), lambda pair: pair[1] - pair[0]):
        names = [table.names[column] for _, column in run]
        is_range = len(names) > 2 and ".." not in f"{names[0]}. .{names[-1]}"
        entries += [f"{names[0]}..{names[-1]}"] if is_range else names
    return pasteable(*entries)


def _size(table: RawTable, column: int, highest: float = 0) -> float:
    """A column's typical size; 0 if it is text, or whole numbers up to ``highest`` as a score is."""
    with suppress(DataError):
        numbers, is_text = table.numbers(column)
        numbers = np.abs(numbers[np.isfinite(numbers)][:1000])
        if len(numbers) > is_text.sum() and (np.median(numbers) > highest or (numbers % 1).any()):
            return float(np.median(numbers))
    return 0


def _left_over(table: RawTable, found: list[Heading], chosen: list[int]) -> set[int]:
    """Columns named as the regions are, or that have their size and lie among them or sound like them."""
    regions, taken = [found[column].region for column in chosen], set(chosen)
    rest = [c for c, h in enumerate(found) if h.role in ("unknown", "other") and c not in taken]
    if not rest:
        return set()
    sizes: dict[object, list[float]] = defaultdict(list)
    for column in (sample := chosen[:: 1 + len(chosen) // _SAMPLE]):
        sizes[found[column].region.measure] += [] if found[column].region.is_minor else [_size(table, column)]

    def is_alike(column: int) -> bool:
        size = _size(table, column, _HIGHEST_SCORE)
        return any(0 < min(own) / _MARGIN <= size <= max(own) * _MARGIN for own in sizes.values() if own)

    usual = {word for column in sample for word in words_of(table.names[column])}
    forms = {side_form(table.names[column]) for column in chosen} - {()}
    structures = {key_of(region.structure) for region in regions if region.hemisphere}
    twins = Counter(name[1:] for name in table.names if re.match("[LlRr]", name))
    guessed = (found[column].region for column in chosen if found[column].role != "region")
    is_inferred = any(region.hemisphere or not region.structure[-1:].isdigit() for region in guessed)
    left, unknown, codes = set(), set(), set(coded(table, found))
    for column in rest:
        name, region = table.names[column], found[column].region
        is_among, has_form = chosen[0] < column < chosen[-1], side_form(name) in forms
        whole, barred = describe(f"left {region.structure}"), set(words_of(name)) & set(REGIONS.not_a_region)
        # A word such as "mean" keeps a column out only if the regions' own headings lack it.
        if found[column].role == "other" and not (barred and barred <= usual):
            left |= {column} if is_inferred and is_among and has_form and is_alike(column) else set()
        elif region.hemisphere or structures.isdisjoint(map(key_of, (region.structure, whole.structure))):
            unknown.add(column)
            sounds_alike = REGIONS.anatomy.search(table.keys[column]) or region.hemisphere
            is_near = is_among or sounds_alike or twins[name[1:]] > 1 or column in codes
            if has_form or whole.atlas or key_of(region.structure).rstrip(digits) in REGIONS.parcel_stems:
                left |= {column} if _size(table, column, _HIGHEST_RATING) else set()
            elif (is_near and is_alike(column)) or (sounds_alike and _size(table, column) > _HIGHEST_SCORE):
                left.add(column)
    # Where a partner is missing or the atlas is not known, nothing says where the regions end.
    if is_inferred or 1 in Counter(region.group for region in regions if region.hemisphere).values():
        for outwards in (range(chosen[0] - 1, -1, -1), range(chosen[-1] + 1, len(found))):
            left.update(takewhile(lambda c: c in left or (c in unknown and is_alike(c)), outwards))
    return left


def _check_numbered(table: RawTable, found: list[Heading], chosen: list[int]) -> None:
    """Numbered columns may be scans, as in neuroCombat's matrix, or include the head, as MUSE's 702 does."""
    names = [table.names[column] for column in chosen]
    is_bare = all(h.role == "unknown" or not name for name, h in zip(table.names, found, strict=True))
    if is_bare and len(names) > 2 and all(re.fullmatch(r"[VX]?\d+", x) for x in names):
        cells = np.array([table.numbers(column)[0] for column in chosen])
        if not names[0].isdigit() or np.nanvar(cells - cells.mean(axis=0)) < 0.05 * np.nanvar(cells):
            said = f"{table.label} has only numbered columns, which may be scans or regions.{_TURN}"
            raise DataError(f"{said}\nIf each row is a scan, give --regions {_ranges(table, chosen)}")
    numbered = (c for c in chosen if found[c].role == "unknown" and table.names[c][-1:].isdigit())
    if len(chosen) < _LARGEST_ATLAS and (heads := [c for c in numbered if _size(table, c) > _SMALLEST_BRAIN]):
        said = f"{table.label}: {listing(table.names[c] for c in heads)} may be the whole head or brain"
        rest = [column for column in chosen if column not in heads] or chosen
        raise DataError(f"{said}, so {_RENAME}.\nOr else give --regions {_ranges(table, rest)}")
