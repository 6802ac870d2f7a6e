"""Figures of region values. Most take a pandas Series indexed by region name."""

from neuroharm.plotting.brain import brain_image, plot_brain
from neuroharm.plotting.forest import plot_forest
from neuroharm.plotting.group_centiles import plot_centiles
from neuroharm.plotting.interactive import view_brain
from neuroharm.plotting.regions import plot_regions
from neuroharm.regions.geometry import UserAtlas

__all__ = [
    "UserAtlas",
    "brain_image",
    "plot_brain",
    "plot_centiles",
    "plot_forest",
    "plot_regions",
    "view_brain",
]
