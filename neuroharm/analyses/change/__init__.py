"""Each later scan given the person's earlier ones, and each group's rate of change against the controls'."""

from neuroharm.plugin import PluginSpec

SPEC = PluginSpec("change", "Scores and tests change between visits", f"{__name__}.analysis:ChangeOverTime")
