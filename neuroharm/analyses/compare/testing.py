"""Tests one term in every region, and checks the findings against image quality and the flagged scans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neuroharm.plugin import BoolArray, FloatArray, Study
from neuroharm.plugin.linear import Estimate, measure_families, q_values, regional_slopes, with_quality


@dataclass(frozen=True, eq=False)
class Tester:
    flagged: BoolArray
    curved: bool

    def test(
        self,
        study: Study,
        rows: BoolArray,
        terms: Sequence[NDArray[Any]],
        name: str,
        size: Callable[[Estimate], FloatArray],
    ) -> tuple[Estimate, pd.DataFrame]:
        """The last term's estimate, and its tests. ``size`` gives the effect size called ``name``."""
        families = measure_families(study.regions)

        def fit(study: Study, rows: BoolArray) -> tuple[Estimate, FloatArray]:
            estimate = regional_slopes(study, rows, *terms, curved=self.curved)
            return estimate, q_values(estimate.p_value, families)

        estimate, q = fit(study, rows)
        columns = {"p_value": estimate.p_value, "q_value": q}
        if adjusted := with_quality(study, rows, terms[-1], *terms[:-1]):
            other, other_q = fit(adjusted, rows)
            columns["q_value"] = np.maximum(q, other_q)
            columns |= {
                "q_without_quality": q,
                f"{name}_with_quality": size(other),
                "q_with_quality": other_q,
            }
        if not (sound := rows & ~self.flagged).any():
            columns |= dict.fromkeys((f"{name}_unflagged", "q_unflagged"), np.full_like(q, np.nan))
        elif (self.flagged & (rows | study.is_first_scan)).any():
            other, other_q = (estimate, q) if (sound == rows).all() else fit(study, sound)
            other_q = np.maximum(other_q, fit(adjusted, sound)[1]) if adjusted else other_q
            columns |= {f"{name}_unflagged": size(other), "q_unflagged": other_q}
        return estimate, pd.DataFrame(columns)


def measured_in(study: Study, rows: BoolArray) -> NDArray[np.intp]:
    """How many of ``rows`` have a value in each region."""
    return np.sum(~np.isnan(study.values), axis=0, where=rows[:, None])
