"""Which regions separate two groups once site is accounted for, and whether they do at all."""

from typing import TYPE_CHECKING

from neuroharm.plugin import PluginSpec, lazy_attributes

if TYPE_CHECKING:
    from neuroharm.analyses.classify.analysis import classify
    from neuroharm.analyses.classify.options import Options

SPEC = PluginSpec(
    "classify", "Finds the regions that separate two groups", f"{__name__}.analysis:Classification"
)
__getattr__, __all__ = lazy_attributes(__name__)
