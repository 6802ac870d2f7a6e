"""Harmonizes a study, and shows on held-out controls whether that worked."""

from neuroharm.plugin import PluginSpec

SPEC = PluginSpec("harmonize", "Removes site from the measures", f"{__name__}.analysis:Harmonization")
