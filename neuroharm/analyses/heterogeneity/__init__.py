"""In how many ways does each group deviate? Compares groups at equal N, on z that favour neither."""

from typing import TYPE_CHECKING

from neuroharm.plugin import PluginSpec, lazy_attributes

if TYPE_CHECKING:
    from neuroharm.analyses.heterogeneity.analysis import compare_zscores

SPEC = PluginSpec(
    "heterogeneity", "Counts the ways in which each group deviates", f"{__name__}.analysis:Heterogeneity"
)
__getattr__, __all__ = lazy_attributes(__name__)
