"""The ``endevs`` plugin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field

from neuroharm.plugin import FloatArray, Methods, Metric
from neuroharm.plugin.metric import Measurer
from neuroharm_plugins.endevs.functions import Decomposition, endevs
from neuroharm_plugins.endevs.patterns import Patterns, Tail
from neuroharm_plugins.endevs.subsets import SubsetEndevs
from neuroharm_plugins.references import NUNES

Share = Annotated[float, Field(gt=0, le=1)]

_KEPT = {"abs": "the largest absolute z", "high": "the highest z", "low": "the lowest z"}


@dataclass(eq=False, repr=False)
class Endevs(Metric):
    """The effective number of deviation patterns (Nunes et al. 2020, Eqs 4 to 10)."""

    c: Annotated[Share, Field(description="Share of each person's features that count as deviant")] = 0.01
    q: Annotated[float, Field(ge=0, description="Order, 0 to inf: the higher, the less rarities count")] = 1.0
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

    def measure(self, z: FloatArray) -> float:
        return self.decompose(z).beta

    def decompose(self, z: FloatArray) -> Decomposition:
        """α, β and γ, with each person's effective number of features and the pooled distribution."""
        return endevs(z, self.c, self.q, self.tail)

    def settings(self) -> Mapping[str, Any]:
        return {"tail": self.tail, "c": self.c, "q": self.q}

    def variants(self) -> Sequence[Self]:
        thresholds = dict.fromkeys((self.c, *self.thresholds))
        return [replace(variant, c=c) for variant in self.main_variants() for c in thresholds]

    def main_variants(self) -> Sequence[Self]:
        return [replace(self, tail=tail) for tail in dict.fromkeys((self.tail, *self.tails))]

    def bounds(self, n: int) -> tuple[float, float]:
        return 1.0, float(n)

    def measurer(self, z: FloatArray, variants: Sequence[Self]) -> Measurer:
        patterns = {}
        for tail in {variant.tail for variant in variants}:
            thresholds = [variant.c for variant in variants if variant.tail == tail]
            for c, found in zip(thresholds, Patterns.of(z, thresholds, tail), strict=True):
                patterns[tail, c] = found
        return SubsetEndevs([patterns[v.tail, v.c] for v in variants], [v.q for v in variants])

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
            f"2020) of order q = {self.q:g}, from the {100 * self.c:g}% of each person's regions with "
            f"{_KEPT[self.tail]}."
        )
        return Methods(text, (NUNES,))
