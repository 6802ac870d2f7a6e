"""In how many ways does each group deviate? Compares groups at equal N, on z that favour neither."""

from neuroharm._lazy import lazy_attributes
from neuroharm.plugin import PluginSpec

SPEC = PluginSpec(
    "heterogeneity", "Counts the ways in which each group deviates", f"{__name__}.analysis:Heterogeneity"
)
__getattr__ = lazy_attributes(__name__, {"compare_zscores": f"{__name__}.analysis"})
