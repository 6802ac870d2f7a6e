"""BIDS entities in file names, by pybids. It is slow to import, so a plain table never comes here."""

from functools import cache


def entity_in(name: str, entity: str) -> str | None:
    """The ``subject`` or ``session`` in a file's name, with its prefix, as in ``sub-01``."""
    from bids.layout import parse_file_entities

    # SPM and CAT12 put letters before the name, as in mwp1sub-01_T1w.nii.
    label = parse_file_entities("/" + name.replace("sub-", "/sub-"), [_bids_entities()[entity]]).get(entity)
    return label and f"{entity[:3]}-{label}"


@cache
def _bids_entities() -> dict:
    from bids.layout import Config

    return Config.load("bids").entities
