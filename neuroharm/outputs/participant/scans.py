"""All that one person's files need, so that a worker need not load the model or its libraries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuroharm.plotting.centiles import Chart
from neuroharm.study import FloatArray, Study

THRESHOLD = 1.96
UNSEEN_SITE = (
    "The model holds no controls from this site, so these scores include the scanner's effect. To remove it, "
    "adapt the model to five or more of the site's controls at group level."
)


@dataclass(frozen=True, eq=False)
class Scores:
    values: FloatArray
    """In the order of the model's regions, like ``z``."""
    z: FloatArray
    cautions: Sequence[str]
    charts: Sequence[Chart]
    expected: FloatArray | None = None
    """The median values for such a person, if the model can tell them."""
    conditional: FloatArray | None = None
    brain: Mapping[str, Any] | None = None
    """The scan's row of ``abnormality``, if the model has whole-brain scores."""
    is_unseen: bool = False
    """Whether the model has seen no controls of the scan's site."""
    doubts: Sequence[str] = ()
    """What the audit found wrong with the scan."""


class Scored(NamedTuple):
    """A study as one model sees it, and each scan's scores."""

    model_name: str
    study: Study
    scores: Sequence[Scores | None]
    reference: str = ""
    """A sentence or two on the norms and whom they come from."""


@dataclass(frozen=True, eq=False)
class Scan:
    stem: Path
    who: Mapping[str, Any]
    """Its id, session, data set, site and covariates, where known."""
    values: FloatArray
    scores: Scores | None


def most_deviant(z: FloatArray, count: int) -> list[int]:
    order = np.argsort(-np.abs(z), kind="stable")[:count]
    return order[~np.isnan(z[order])].tolist()


def identities(study: Study) -> Iterator[dict[str, Any]]:
    table = study.scan_table(covariates=True).drop(columns="group")
    for record in table.assign(session_id=study.factor("session_id").labels).to_dict("records"):
        yield {name: value for name, value in record.items() if pd.notna(value)}
