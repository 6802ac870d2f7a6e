"""The options of the normative analysis."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field


@dataclass(frozen=True)
class Options:
    folds: Annotated[int, Field(ge=2, description="Cross-validation folds")] = 10
    threshold: Annotated[float, Field(gt=0, description="The |z| beyond which a region is extreme")] = 1.96
    extreme_share: Annotated[
        float,
        Field(gt=0, le=1, description="The share of a scan's largest |z| that its extreme value averages"),
    ] = 0.01
    least_explained: Annotated[
        float | None,
        Field(
            lt=1,
            description="Summarize and test only regions with more explained variance (the paper has 0.2)",
        ),
    ] = None
