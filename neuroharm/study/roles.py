"""Which columns were a study's site, group and covariates, so that a model can read other tables alike."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Roles: TypeAlias = Mapping[str, Mapping[str, Any]]
"""By column, the options that it was read with, such as ``{"magnet": {"site_column": "magnet"}}``."""


def merged_roles(*several: Roles) -> Roles:
    """The roles of several inputs. An option on which they disagree becomes ``None``."""
    merged: dict[str, dict[str, Any]] = {}
    for column, options in (entry for roles in several for entry in roles.items()):
        known = merged.setdefault(column, {})
        known |= {name: value if known.get(name, value) == value else None for name, value in options.items()}
    return merged
