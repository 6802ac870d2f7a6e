"""The metric kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from neuroharm.plugin.base import Plugin
from neuroharm.study import FloatArray, IntArray

Measurer: TypeAlias = Callable[[IntArray], FloatArray]
"""From subsets x people of row numbers, which may repeat, to subsets x variants of values."""


class Metric(Plugin, ABC):
    """One number for the heterogeneity of a group's z-scores. Implement :meth:`measure`.

    The host compares groups at equal N, and adds tests, intervals and accumulation curves.
    """

    @abstractmethod
    def measure(self, z: FloatArray) -> float:
        """The heterogeneity of people x regions of z. Cells may be NaN, but never a whole row."""

    def for_testing(self) -> Self:
        """The metric as it is used to test groups, if its published defaults are too weak for that."""
        return self

    def settings(self) -> Mapping[str, Any]:
        """The columns that tell this variant from the others in every table. By default, the options."""
        options = self.get_params(deep=False)
        return {name: value for name, value in options.items() if name not in ("seed", "device")}

    def variants(self) -> Sequence[Self]:
        """The settings that a run tests, each as a metric of its own. This one comes first."""
        return [self]

    def main_variants(self) -> Sequence[Self]:
        """The few variants that also get accumulation curves and details."""
        return [self]

    def bounds(self, n: int) -> tuple[float, float]:
        """The lowest and highest value that ``n`` people can have. Intervals are cut to these."""
        return -np.inf, np.inf

    def measurer(self, z: FloatArray, variants: Sequence[Self]) -> Measurer:
        """Measures many subsets of the rows of ``z``. Override it to do each person's work only once.

        The test makes a new one for each shuffle of the labels, and asks it for a few dozen subsets.
        """
        return partial(_measure_each, z, variants)

    def per_person(self, z: FloatArray) -> Mapping[str, FloatArray]:
        """Details of one group, by column name: a value for each row of ``z``."""
        return {}

    def per_region(self, z: FloatArray) -> Mapping[str, FloatArray]:
        """Details of one group, by column name: a value for each column of ``z``. The first is mapped."""
        return {}

    def per_group(self, z: FloatArray) -> Mapping[str, float]:
        """Details of one whole group, by column name."""
        return {}

    def descriptions(self) -> Mapping[str, str]:
        """What ``value`` and the columns of the settings and details mean, for the tables' sidecars."""
        return {}

    def labels(self) -> Mapping[str, str]:
        """Short words for the report's figures: for ``value``, for a column, or for a ``setting = value``."""
        return {}


def _measure_each(z: FloatArray, variants: Sequence[Metric], subsets: IntArray) -> FloatArray:
    return np.array([[variant.measure(z[rows]) for variant in variants] for rows in subsets], dtype=float)
