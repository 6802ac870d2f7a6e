"""Which regions separate two groups once site is accounted for, and whether they do at all."""

from neuroharm._lazy import lazy_attributes
from neuroharm.plugin import PluginSpec

SPEC = PluginSpec(
    "classify", "Finds the regions that separate two groups", f"{__name__}.analysis:Classification"
)
__getattr__ = lazy_attributes(
    __name__, {"classify": f"{__name__}.analysis", "Options": f"{__name__}.options"}
)
