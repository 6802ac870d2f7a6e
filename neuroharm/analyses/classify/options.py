"""The options of a classification."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field


@dataclass(frozen=True)
class Options:
    folds: Annotated[int, Field(ge=2, description="Cross-validation folds, stratified by site and group")] = 5
    leave_one_site_out: Annotated[bool, Field(description="Hold out one whole site at a time instead")] = (
        False
    )
    inner_folds: Annotated[int, Field(ge=2, description="Folds of the inner loop that chooses settings")] = 3
    inner_size: Annotated[
        int, Field(ge=100, description="The inner loop uses about this many training people at most")
    ] = 3000
    test_comparison: Annotated[
        bool,
        Field(description="Resample the method that stands beside the chosen one too: joint, or sequential"),
    ] = False
    stop_early: Annotated[bool, Field(description="Stop resampling once p is sure to be above 0.1")] = True
