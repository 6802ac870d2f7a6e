"""The statistics that every analysis and plugin shares. Plugins get them through ``neuroharm.plugin``."""
