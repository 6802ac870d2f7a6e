"""Analyses call plugins on the folds that they own, and read or write no file."""

from pkgutil import resolve_name

ANALYSES = ("harmonize", "classify", "normative", "heterogeneity")


def options_class(analysis: str) -> type:
    """The dataclass that ``--set <analysis>.<option>`` fills in."""
    return resolve_name(f"{__name__}.{analysis}:Options")
