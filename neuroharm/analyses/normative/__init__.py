"""Out-of-sample z for everyone, how well the norms fit, and where each group deviates."""

from neuroharm.plugin import PluginSpec

SPEC = PluginSpec("normative", "Scores each person against norms", f"{__name__}.analysis:Deviations")
