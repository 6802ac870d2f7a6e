"""The ``endevs`` plugin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from neuroharm.plugin import FloatArray, Methods, Metric
from neuroharm.plugin.metric import Measurer
from neuroharm_plugins.endevs.functions import Decomposition, endevs
from neuroharm_plugins.endevs.patterns import Tail
from neuroharm_plugins.endevs.subsets import SubsetEndevs
from neuroharm_plugins.references import NUNES

Share = Annotated[float, Field(gt=0, le=1)]

_KEPT = {"abs": "the largest absolute z", "high": "the highest z", "low": "the lowest z"}
_PAPER_C, _PAPER_Q = 0.01, 1.0
# The paper's c keeps one region in a hundred, too few to show a pattern, and its q dwells on rare regions.
_TEST_C, _TEST_Q = 0.1, 2.0


@dataclass(eq=False, repr=False)
class Endevs(Metric):
    """The effective number of deviation patterns (Nunes et al. 2020, Eqs 4 to 10)."""

    c: Annotated[
        Share | None,
        Field(
            description="Share of each person's features that count as deviant. "
            "Default: 0.1, or 0.01 in the paper's recipe"
        ),
    ] = None
    q: Annotated[
        Annotated[float, Field(ge=0)] | None,
        Field(
            description="Order, 0 to inf: the higher, the less rarities count. "
            "Default: 2, or 1 in the paper's recipe"
        ),
    ] = None
    tail: Annotated[Tail, Field(description="Keep the largest |z|, the highest z or the lowest")] = "abs"
    thresholds: Annotated[tuple[Share, ...], Field(description="Further values of c that a run reports")] = (
        0.01,
        0.02,
        0.03,
        0.05,
        0.07,
    )
    tails: Annotated[tuple[Tail, ...], Field(description="Further tails that a run reports")] = (
        "abs",
        "high",
        "low",
    )

    @property
    def _c(self) -> float:
        return self.c or _PAPER_C

    @property
    def _q(self) -> float:
        return _PAPER_Q if self.q is None else self.q

    def for_testing(self) -> Self:
        return replace(self, c=self.c or _TEST_C, q=_TEST_Q if self.q is None else self.q)

    def measure(self, z: FloatArray) -> float:
        return self.decompose(z).beta

    def decompose(self, z: FloatArray) -> Decomposition:
        """α, β and γ, with each person's effective number of features and the pooled distribution."""
        return endevs(z, self._c, self._q, self.tail)

    def settings(self) -> Mapping[str, Any]:
        return {"tail": self.tail, "c": self._c, "q": self._q}

    def variants(self) -> Sequence[Self]:
        thresholds = dict.fromkeys((self._c, *self.thresholds))
        return [replace(variant, c=c) for variant in self.main_variants() for c in thresholds]

    def main_variants(self) -> Sequence[Self]:
        return [replace(self, tail=tail) for tail in dict.fromkeys((self.tail, *self.tails))]

    def bounds(self, n: int) -> tuple[float, float]:
        return 1.0, float(n)

    def measurer(self, z: FloatArray, variants: Sequence[Self]) -> Measurer:
        parts = [
            SubsetEndevs(z, [variant._c for variant in alike], tail, q)
            for (tail, q), alike in groupby(variants, lambda variant: (variant.tail, variant._q))
        ]
        return lambda subsets: np.hstack([part(subsets) for part in parts])

    def per_person(self, z: FloatArray) -> Mapping[str, FloatArray]:
        return {"effective_features": self.decompose(z).per_person}

    def per_region(self, z: FloatArray) -> Mapping[str, FloatArray]:
        return {"share": self.decompose(z).pooled}

    def per_group(self, z: FloatArray) -> Mapping[str, float]:
        parts = self.decompose(z)
        return {"alpha": parts.alpha, "beta": parts.beta, "gamma": parts.gamma}

    def descriptions(self) -> Mapping[str, str]:
        return {
            "value": "Effective number of deviation patterns",
            "tail": "Whether the largest |z| (abs), the highest z (high) or the lowest (low) were kept",
            "c": "Share of each person's regions that was kept",
            "q": "Order of the Rényi heterogeneity",
            "effective_features": "This person's effective number of deviant regions",
            "share": "This region's share of the group's pooled deviations; the shares sum to one",
            "alpha": "Effective number of deviant regions per person",
            "beta": "Effective number of deviation patterns in the whole group; it grows with group size",
            "gamma": "Effective number of deviant regions in the pooled group",
        }

    def labels(self) -> Mapping[str, str]:
        return {
            "value": "ENDevs",
            "c": "Share of regions kept, c",
            "share": "Share of the group's deviations",
            "tail = abs": "Either direction",
            "tail = high": "High z",
            "tail = low": "Low z",
        }

    def methods(self) -> Methods:
        text = (
            "Heterogeneity was measured as the effective number of deviation patterns (ENDevs; Nunes et al., "
            f"2020) of order q = {self._q:g}, from the {100 * self._c:g}% of each person's regions with "
            f"{_KEPT[self.tail]}."
        )
        return Methods(text, (NUNES,))
