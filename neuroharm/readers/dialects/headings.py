"""What each heading of a table means, by the rules of ``tables/*.toml``."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal, NamedTuple

from neuroharm.readers import headers
from neuroharm.readers.dialects.words import NOT_A_REGION
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import words_of
from neuroharm.regions.names import MEASURES, SIDES, describe, key_of
from neuroharm.regions.region import Hemisphere, Measure, Region
from neuroharm.study import HEAD_SIZE

Role = Literal["region", "total", "head size", "unused", "repeat", "scan", "other", "unknown"]

_FACTORS = {"cm3": 1000, "ml": 1000, "cm2": 100}
_SYMBOLS = str.maketrans({"%": " percent", "³": "3", "²": "2", "^": ""})
_MEASURE = re.compile(
    rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{'|'.join(MEASURES)})(?![a-z])|(?:thick(?:ness)?|volume)$"
)
_VOLUME_UNIT = re.compile(r"[\W_](?:[mc]m\^?[3³]|m[lL])[\W_]*$")
_FEWEST_GLUED_PAIRS = 3


class Heading(NamedTuple):
    region: Region
    role: Role
    reason: str = ""
    """Why it is not used."""
    factor: float = 1
    """From its unit to FreeSurfer's."""
    atlas: str = ""
    """The name by which ``--atlas`` finds it among its table's parcellations."""


@dataclass(frozen=True)
class _Rule:
    """An entry of a dialect's ``rules``. docs/measures.md explains each field."""

    heading: str
    structures: Mapping[str, str]
    when: str = ""
    ending: str = ""
    structure: str = ""
    measure: Measure | None = None
    unit: str = ""
    role: Role = "region"
    unused: str = ""
    atlas: str = ""
    suffix: str = ""
    freesurfer: bool = False
    own: bool = False
    sided: bool = False
    once: bool = False


def headings_of(table: RawTable, measure: Measure | None = None) -> tuple[Heading, ...]:
    """One per column. ``measure`` stands in where neither a heading nor its table says what was measured."""
    return _headings(table.names, table.atlas, table.measure or measure)


@cache
def _rules() -> list[_Rule]:
    rules = []
    tables = files(__package__).joinpath("tables").iterdir()
    for file in sorted(tables, key=lambda file: (file.name == "freesurfer.toml", file.name)):
        dialect = tomllib.loads(file.read_text(encoding="utf-8"))
        entries, listed = dialect.pop("rules"), dialect.pop("structures", {})
        structures = {key_of(spelling): name for name in listed for spelling in listed[name]}
        rules += [_Rule(structures=structures, **(dialect | entry)) for entry in entries]
    return rules


def _spaced(name: str) -> str:
    """Punctuation as single spaces, since R and spreadsheets change it."""
    return re.sub(r"[\W_]+", " ", name.translate(_SYMBOLS)).strip()


@lru_cache(maxsize=64)
def _headings(names: tuple[str, ...], source: str, measure: Measure | None) -> tuple[Heading, ...]:
    spaced, first = [_spaced(name) for name in names], "".join(names[:1])
    has_corner = headers.is_stats_corner(first) and not describe(first).atlas
    title = f"{_spaced(source.removesuffix(first))} {spaced[0] if has_corner else ''}".strip()
    sides = {SIDES[word] for word in title.lower().split() if len(word) > 1 and word in SIDES}
    side = SIDES.get(first[:2].lower()) if has_corner else None
    side = side or (sides.pop() if len(sides) == 1 else None)
    text = "\n".join([f"# {title}", *spaced[has_corner:]])
    active = {when for when in {rule.when for rule in _rules()} if re.search(when, text, re.I | re.M)}
    rules = [(rule, re.compile(rule.heading + rule.ending, re.I)) for rule in _rules() if rule.when in active]

    found, versions = [], []
    for column, name in enumerate(names):
        key, heading = key_of(name), None
        is_corner = column < has_corner or headers.is_moved_corner(name)
        if is_corner or (headers.describes_scans(key) and key not in headers.HEAD_SIZE_KEYS):
            heading = Heading(Region(name, name, name), "scan")
        for rank, (rule, pattern) in enumerate(() if heading else rules):
            match = pattern.fullmatch(spaced[column])
            if match and (heading := _by_rule(rule, match.groupdict(), name, side, measure)):
                versions += [(match["visit"] or "", rank, column)] if rule.once else []
                break
        found.append(heading or _unknown(name, key, measure))
    best: dict[str, int] = {}
    for *_, column in sorted(versions):
        if found[column].role != "unused" and best.setdefault(found[column].region.name, column) != column:
            found[column] = found[column]._replace(
                role="repeat", reason="a second version or visit of a region"
            )
    return tuple(_with_context(names, found, measure))


def _by_rule(
    rule: _Rule, said: dict[str, str | None], name: str, usual_side: Hemisphere | None, usual: Measure | None
) -> Heading | None:
    own_side = SIDES.get((said.get("side") or said.get("last") or "").lower())
    side = own_side or (usual_side if rule.sided else None)
    stated = MEASURES.get((said.get("measure") or "").lower()) or rule.measure
    unit = (said.get("unit") or rule.unit).lower()
    measure = stated or (("area" if unit == "cm2" else "volume") if unit else usual)
    structure = " ".join(filter(None, (rule.structure, said.get("structure"), said.get("part"))))
    listed = rule.structures.get(key_of(structure)) or (structure if rule.freesurfer else "")
    if listed == HEAD_SIZE:
        return Heading(Region(listed, listed, listed), "head size", factor=_FACTORS.get(unit, 1))
    if listed and not (rule.unused or rule.suffix):
        region = describe(" ".join(filter(None, (side, listed, stated))), None, measure)
        if region.atlas or region.is_total:
            factor = 1 if region.name == name else _FACTORS.get(unit, 1)
            return Heading(region, "total" if region.is_total else "region", factor=factor)
    if not (rule.own or rule.unused or rule.role != "region"):
        return None
    region = describe(name, None, usual)
    if structure:
        structure = region.structure if key_of(region.structure) == key_of(structure) else structure
        prefix = f"{side.title()}-" if side and not own_side else ""
        group = f"{structure}{rule.suffix}_{stated}" if stated else structure
        region = Region(prefix + name + rule.suffix, structure + rule.suffix, group, side, measure)
    return Heading(region, "unused" if rule.unused else rule.role, rule.unused, atlas=rule.atlas)


def _unknown(name: str, key: str, usual: Measure | None) -> Heading:
    """A heading of no dialect, whose measure may stand anywhere in it."""
    stem, said = name, [*_MEASURE.finditer(name)][-1:]
    if said:
        rest = _VOLUME_UNIT.sub("", name[: said[0].start()] + "_" + name[said[0].end() :])
        stem = f"{rest.strip('_-. ')}_{MEASURES[said[0][0].lower()]}"
    region = describe(stem, None, "volume" if _VOLUME_UNIT.search(name) else usual)
    if region.atlas and region.name != "CSF" and not _VOLUME_UNIT.search(name):
        return Heading(region, "region")
    region = replace(region, name=name, atlas=None)
    if key in headers.HEAD_SIZE_KEYS:
        return Heading(region, "head size")
    if headers.has_other_meaning(key):
        return Heading(region, "scan") if headers.is_row_number(key) else Heading(region, "unused", "a total")
    return Heading(region, "unknown" if NOT_A_REGION.isdisjoint(words_of(name)) else "other")


def _with_context(names: tuple[str, ...], found: list[Heading], usual: Measure | None) -> list[Heading]:
    """Settles what one heading leaves open: its atlas, whether "area" is anatomy and whether L is a side."""
    unknown = {c: h.region for c, h in enumerate(found) if h.role == "unknown"}
    sided = [c for c, region in unknown.items() if region.hemisphere]
    areas = [c for c in sided if unknown[c].measure == "area" != usual]
    for column in areas if 4 * len(areas) < len(sided) else ():
        # After the underscore, "area" is no longer a final word, so it is no measure.
        region = describe(f"{names[column]}_", None, usual)
        found[column] = Heading(replace(region, name=names[column]), "unknown")
    namesakes = [c for c, heading in enumerate(found) if heading.region.atlas == "desikan"]
    for column in namesakes if 10 * len(namesakes) < len(sided) else ():
        # Harvard-Oxford's frontal pole is not Desikan-Killiany's.
        found[column] = Heading(replace(found[column].region, name=names[column], atlas=None), "region")
    bare = {names[c]: c for c, region in unknown.items() if not region.hemisphere}
    lefts = [name for name in bare if re.match("[Ll].*[A-Za-z]", name)]
    pairs = [(name, twin) for name in lefts if (twin := "rR"[name[0] == "L"] + name[1:]) in bare]
    for pair in pairs if len(pairs) >= _FEWEST_GLUED_PAIRS else ():
        for name in pair:
            own = unknown[bare[name]]
            parts = {"structure": own.structure[1:], "group": name[1:], "hemisphere": SIDES[name[0].lower()]}
            found[bare[name]] = Heading(replace(own, **parts), "unknown")  # type: ignore[arg-type]
    return found
