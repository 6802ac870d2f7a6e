"""Sphinx settings."""

import sys
from pathlib import Path

import neuroharm

sys.path.insert(0, str(Path(__file__).parent / "extensions"))

project = "neuroharm"
release = neuroharm.__version__
author = "The neuroharm developers"
html_show_copyright = False
html_theme = "furo"
extensions = ["myst_parser", "sphinx.ext.autodoc", "reference"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath", "amsmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
