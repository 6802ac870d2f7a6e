"""Reading for a saved model, which knows its regions."""

from collections.abc import Iterable
from dataclasses import dataclass

from neuroharm.readers.options import ReadOptions
from neuroharm.regions.region import Region


@dataclass(frozen=True)
class _ForModel(ReadOptions):
    wanted: tuple[Region, ...] = ()  # type: ignore[misc]


def for_regions(options: ReadOptions, regions: Iterable[Region]) -> ReadOptions:
    """Options that read whichever of ``regions`` an input has, and ask about no other column."""
    return _ForModel(**{**vars(options), "wanted": tuple(regions)})
