"""One fold's training people in many resamples, for a linear classifier to learn from all at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from neuroharm.study import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Stack:
    """Tables of the same people and regions. A point is a weight for each region, and then the intercept."""

    features: FloatArray
    """Tables x scans x regions, standardized and complete. Resamples come in single precision."""
    labels: BoolArray
    groups: IntArray
    inner_rows: IntArray
    """The scans that choose among the settings. There are none if the first setting is to be used."""
    inner_training: BoolArray
    """Inner folds x those scans: who is learnt from. Each scan is left out of one fold."""
    choose: Callable[[FloatArray], IntArray]
    """Each table's best setting, from the points that the inner folds learnt: tables x folds x settings."""


class StackFit(NamedTuple):
    choices: IntArray
    """Each table's setting."""
    points: FloatArray
    """For each table, learnt under that setting from all the scans."""
