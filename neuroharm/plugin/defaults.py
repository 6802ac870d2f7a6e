"""The plugins that a run uses unless it is told otherwise. The host names no others."""

HARMONIZER = "partial-pooling"
CLASSIFIER = "group-sparse"
NORMATIVE_MODEL = "gp"
METRIC = "endevs"
SITE_OFFSETS = "sequential"
"""The first step of Zhang et al. (2016). It stands in for a harmonizer that cannot feed a classifier."""
