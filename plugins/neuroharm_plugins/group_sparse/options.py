"""The options and the reference that ``group-sparse`` and ``joint`` share."""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field, PositiveInt

Solver: TypeAlias = Literal["swap", "penalty-decomposition"]
SolverOption: TypeAlias = Annotated[
    Solver,
    Field(description="swap: forward selection with swaps. penalty-decomposition: Algorithm 1 of the paper"),
]
GroupLimit: TypeAlias = Annotated[
    PositiveInt | Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | None,
    Field(
        description="The most groups of regions to use, or several limits to choose from; null for no limit"
    ),
]
Ridge: TypeAlias = Annotated[
    float,
    Field(gt=0, description="The swap solver adds ridge·|w|²/2 to the summed loss, so that it has a minimum"),
]

PAPER_LIMITS = tuple(range(1, 11))
RIDGE = 1.0


def limits_of(k: GroupLimit) -> list[int | None]:
    return [None] if k is None else np.unique(k).tolist()


def describe(k: GroupLimit, solver: Solver) -> str:
    """The end of a methods sentence."""
    limits = ", ".join(map(str, limits_of(k)))
    scope = "on all regions" if k is None else f"on at most k groups of regions (k = {limits})"
    how = "penalty decomposition" if solver != "swap" else "forward selection with swaps under a small ridge"
    return f"logistic regression {scope}, fitted by {how} (Zhang et al., 2016)."
