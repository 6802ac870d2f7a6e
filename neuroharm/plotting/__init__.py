"""Figures of region values. Most take a pandas Series indexed by region name."""

from typing import TYPE_CHECKING

from neuroharm._lazy import lazy_attributes

if TYPE_CHECKING:
    from neuroharm.plotting.brain import brain_image, plot_brain
    from neuroharm.plotting.forest import plot_forest
    from neuroharm.plotting.group_centiles import plot_centiles
    from neuroharm.plotting.interactive import view_brain
    from neuroharm.plotting.regions import plot_regions
    from neuroharm.regions.geometry import UserAtlas

__getattr__, __all__ = lazy_attributes(__name__)


def __dir__() -> list[str]:
    return __all__
