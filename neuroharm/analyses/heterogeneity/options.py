"""What users can set with ``--set heterogeneity.OPTION=VALUE``."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

FEWEST_PEOPLE = 5
"""A smaller group is not measured."""


@dataclass(frozen=True)
class Options:
    recipe: Annotated[
        Literal["equal-n", "paper"],
        Field(description="equal-n, or the paper's cross-validated controls and bootstrap, with no test"),
    ] = "equal-n"
    n: Annotated[
        int | None,
        Field(
            ge=FEWEST_PEOPLE,
            description="People per sample; smaller groups are left out. Default: the smallest group's size",
        ),
    ] = None
    draws: Annotated[int, Field(ge=20, description="Samples behind each value and its interval")] = 200
    plateau: Annotated[
        float,
        Field(
            gt=0, description="A curve has levelled off if its second half changes by less than this share"
        ),
    ] = 0.05
    new_controls: Annotated[
        bool,
        Field(description="The model given by --model saw none of these controls, even at its own sites"),
    ] = False
    most_cells: Annotated[
        int,
        Field(
            ge=0,
            description="With more people times regions, half of the controls are set aside as the "
            "norm, which is quicker but less powerful",
        ),
    ] = 500_000
    folds: Annotated[int, Field(ge=2, description="Folds of the paper's recipe")] = 10
    least_explained: Annotated[
        float | None,
        Field(
            lt=1, description="The paper's recipe keeps regions with more explained variance; null keeps all"
        ),
    ] = 0.2
