"""What each heading of a table means, by the rules of ``tables/*.toml``."""

import re
import tomllib
from collections import defaultdict
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from neuroharm.readers.files.table import RawTable
from neuroharm.readers.headers import HEADINGS, REGIONS, has_corner, role_of, words_of
from neuroharm.regions.names import MEASURES, SIDES, describe, key_of
from neuroharm.regions.region import Measure, Region
from neuroharm.study import HEAD_SIZE

Role = Literal["region", "total", "head size", "unused", "repeat", "scan", "other", "unknown"]

_Rule = defaultdict[str, Any]
_FACTORS = {"cm3": 1000, "ml": 1000, "cm2": 100}
_SYMBOLS = str.maketrans({"%": " percent", "³": "3", "²": "2", "^": ""})
_WORD_START = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_MEASURE = re.compile(rf"{_WORD_START}(?i:{'|'.join(MEASURES)})(?![a-z])|(?:thick(?:ness)?|volume)$")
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


def headings_of(table: RawTable, measure: Measure | None = None) -> list[Heading]:
    """One per column. ``measure`` stands in where neither a heading nor its table says what was measured."""
    return list(_headings(table.names, table.atlas, table.measure or measure))


@cache
def _rules() -> list[_Rule]:
    """FreeSurfer's come last. docs/measures.md explains each field."""
    rules, files = [], Path(__file__).with_name("tables").glob("*.toml")
    for file in sorted(files, key=lambda file: (file.stem == "freesurfer", file.name)):
        dialect = tomllib.loads(file.read_text(encoding="utf-8"))
        entries, listed = dialect.pop("rules"), dialect.pop("structures", {})
        structures = {key_of(spelling): name for name in listed for spelling in listed[name]}
        rules += [_Rule(str, dialect | entry, structures=structures) for entry in entries]
    return rules


def _spaced(name: str) -> str:
    """Punctuation as single spaces, since R and spreadsheets change it."""
    return re.sub(r"[\W_]+", " ", name.translate(_SYMBOLS)).strip()


@lru_cache(maxsize=64)
def _headings(names: tuple[str, ...], source: str, measure: Measure | None) -> tuple[Heading, ...]:
    spaced, is_cornered = list(map(_spaced, names)), has_corner(names)
    title = f"{_spaced(source.removesuffix(''.join(names[:1])))} {spaced[0] if is_cornered else ''}".strip()
    sides = {SIDES[word] for word in title.lower().split() if len(word) > 1 and word in SIDES}
    side = (is_cornered and SIDES.get(names[0][:2].lower())) or (sides.pop() if len(sides) == 1 else None)
    text = "\n".join([f"# {title}", *spaced[is_cornered:]])
    active = {when for when in {rule["when"] for rule in _rules()} if re.search(when, text, re.I | re.M)}
    rules = [(x, re.compile(x["heading"] + x["ending"], re.I)) for x in _rules() if x["when"] in active]

    found, versions, best = [], [], dict[str, int]()
    for column, name in enumerate(names):
        role, heading = role_of(key_of(name)), None
        if column < is_cornered or HEADINGS.moved_corner.fullmatch(name) or role not in (None, "head_size"):
            heading = Heading(Region(name, name, name), "scan")
        for rank, (rule, pattern) in enumerate(() if heading else rules):
            match = pattern.fullmatch(spaced[column])
            if match and (heading := _by_rule(rule, match.groupdict(""), name, side, measure)):
                versions += [(match["visit"] or "", rank, column)] if rule["once"] else []
                break
        found.append(heading or _unknown(name, measure))
    for *_, c in sorted(versions):
        if found[c].role != "unused" and best.setdefault(found[c].region.name, c) != c:
            found[c] = found[c]._replace(role="repeat", reason="a second version or visit of a region")
    return tuple(_with_context(names, found, measure))


def _by_rule(rule: _Rule, said: dict, name: str, side: Any, usual: Measure | None) -> Heading | None:
    """``said`` holds the groups of its expression. ``side`` and ``usual`` are the table's."""
    own_side = SIDES.get((said.get("side") or said.get("last", "")).lower())
    side, unit = own_side or (side if rule["sided"] else None), (said.get("unit") or rule["unit"]).lower()
    stated = MEASURES.get(said.get("measure", "").lower()) or rule["measure"]
    measure = stated or (("area" if unit == "cm2" else "volume") if unit else usual)
    structure = " ".join(filter(None, (rule["structure"], said.get("structure"), said.get("part"))))
    listed = rule["structures"].get(key_of(structure)) or (structure if rule["freesurfer"] else "")
    factor, suffix = _FACTORS.get(unit, 1), rule["suffix"]
    if listed == HEAD_SIZE:
        return Heading(Region(listed, listed, listed), "head size", factor=factor)
    if listed and not (rule["unused"] or suffix):
        region = describe(" ".join(filter(None, (side, listed, stated))), None, measure)
        if region.atlas or region.is_total:
            factor = 1 if region.name == name else factor
            return Heading(region, "total" if region.is_total else "region", factor=factor)
    if not (rule["own"] or rule["unused"] or rule["role"]):
        return None
    region = describe(name, None, usual)
    if structure:
        structure = region.structure if key_of(region.structure) == key_of(structure) else structure
        prefix = f"{side.title()}-" if side and not own_side else ""
        group = f"{structure}{suffix}_{stated}" if stated else structure
        region = Region(prefix + name + suffix, structure + suffix, group, side, measure)
    role: Role = "unused" if rule["unused"] else rule["role"] or "region"
    return Heading(region, role, rule["unused"], atlas=rule["atlas"])


def _unknown(name: str, usual: Measure | None) -> Heading:
    """A heading of no dialect, whose measure may stand anywhere in it."""
    stem, key, has_unit = name, key_of(name), _VOLUME_UNIT.search(name)
    for said in [*_MEASURE.finditer(name)][-1:]:
        rest = _VOLUME_UNIT.sub("", f"{name[: said.start()]}_{name[said.end() :]}")
        stem = f"{rest.strip('_-. ')}_{MEASURES[said[0].lower()]}"
    region = describe(stem, None, "volume" if has_unit else usual)
    if region.atlas and region.name != "CSF" and not has_unit:
        return Heading(region, "region")
    region = replace(region, name=name, atlas=None)
    if role_of(key) == "head_size":
        return Heading(region, "head size")
    if HEADINGS.total.fullmatch(key):
        return Heading(region, "unused", "a total")
    role: Role = "other" if any(word in REGIONS.not_a_region for word in words_of(name)) else "unknown"
    return Heading(region, "scan" if HEADINGS.row_number.fullmatch(key) else role)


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
    bare = {names[c] for c, region in unknown.items() if not region.hemisphere}
    lefts = (name for name in bare if re.match("[Ll].*[A-Za-z]", name))
    glued = {x for left in lefts if (right := "rR"[left[0] == "L"] + left[1:]) in bare for x in (left, right)}
    for column in unknown if len(glued) >= 2 * _FEWEST_GLUED_PAIRS else ():
        if (name := names[column]) in glued:
            own, side = unknown[column], SIDES[name[0].lower()]
            found[column] = Heading(Region(name, own.structure[1:], name[1:], side, own.measure), "unknown")
    return found
