"""From files and DataFrames to a ``Study``."""
