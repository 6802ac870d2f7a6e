"""The usual names of things, from ``dialects/words``, and what a heading says by them."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

from neuroharm.regions.names import describe

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


def _vocabulary(name: str) -> SimpleNamespace:
    entries = tomllib.loads(Path(__file__).parent.joinpath(f"dialects/words/{name}.toml").read_text("utf-8"))
    return SimpleNamespace(**{key: re.compile(x) if isinstance(x, str) else x for key, x in entries.items()})


HEADINGS, LABELS, REGIONS, FILES = map(_vocabulary, ("headings", "labels", "regions", "files"))
ID_KEYS, FAMILY_KEYS = HEADINGS.id, HEADINGS.family
ABOUT_PEOPLE = ("site", "group", "age", "sex")
_ROLES = {key: role for role in HEADINGS.roles for key in getattr(HEADINGS, role)}


def role_of(key: str) -> str | None:
    """What a column under this heading (see ``key_of``) usually says of the scans."""
    return _ROLES.get(key) or ("age" if HEADINGS.age.fullmatch(key) else None)


def roles_among(keys: Iterable[str], roles: Iterable[str] = ABOUT_PEOPLE) -> list[str]:
    return sorted(set(roles).intersection(map(role_of, keys)))


def describe_people(*keys: str) -> bool:
    return bool(roles_among(keys, (*ABOUT_PEOPLE, "vague_group")))


def has_other_meaning(key: str) -> bool:
    """Whether a column says who a scan is, or is a total or a row number."""
    return bool(role_of(key) or HEADINGS.row_number.fullmatch(key) or HEADINGS.total.fullmatch(key))


def has_corner(names: tuple[str, ...]) -> bool:
    """Whether the first heading is that of ``asegstats2table`` or ``aparcstats2table``."""
    return bool(names and HEADINGS.corner.fullmatch(names[0]) and not describe(names[0]).atlas)


def words_of(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]


def hints_at(name: str, *roles: str) -> bool:
    return any(re.search(HEADINGS.hints[role], " ".join(words_of(name))) for role in roles)
