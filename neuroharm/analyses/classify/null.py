"""The resampling test: the whole cross-validation again, on data in which the groups do not differ."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
from threadpoolctl import ThreadpoolController

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.plugin import Context, FloatArray, IntArray
from neuroharm.plugin.linear import Design, inflation, leverages, site_slopes

_CHUNKS = 32


@dataclass(frozen=True, eq=False)
class NullModel:
    """A wild bootstrap. It keeps each person's site, covariates, noise level and missing cells.

    It also keeps the bend of the age curve and the sites' own age trends, as far as they exceed chance.
    """

    fitted: FloatArray
    residuals: FloatArray
    family: IntArray

    @classmethod
    def of(cls, design: StudyDesign) -> Self:
        study, is_compared = design.study, design.labels >= 0
        # Between two diseases, being a patient stays in the model. Each model adds one kind of age trend.
        curved = Design.curved(study)
        models = [
            Design.of(study).fit(study, is_compared),
            curved.fit(study, is_compared),
            curved.fit(study, is_compared, site_slopes(study)),
        ]
        residuals = [np.nan_to_num(model.residuals(), copy=False) for model in models]
        hats = [leverages(model) for model in models]
        fitted, noise = study.values - residuals[0], residuals[-1] * np.sqrt(inflation(hats[-1]))
        # Every region counts alike, whatever its unit. One that is fitted exactly counts for nothing.
        total = np.where(np.isnan(models[0].sd), np.inf, np.sum(residuals[0] ** 2, axis=0))
        for step in range(len(models) - 1):
            trend = residuals[step] - residuals[step + 1]
            found, by_chance = (
                np.sum(trend**2 / total),
                np.sum((hats[step + 1] - hats[step]) * noise**2 / total),
            )
            # Each draw adds chance trends of its own, so only what exceeds chance is kept.
            if found > max(by_chance, 0):
                fitted += np.sqrt(1 - by_chance / found) * trend
        return cls(fitted, noise, np.unique(study.family, return_inverse=True)[1])

    def draw(self, rng: np.random.Generator) -> FloatArray:
        """Relatives share a sign, which keeps their likeness."""
        values = self.residuals * rng.choice([-1.0, 1.0], size=(self.family.max() + 1, 1))[self.family]
        values += self.fitted
        return values


def null_aucs(validation: Validation, method: Method, context: Context) -> FloatArray:
    if not context.resamples:
        return np.empty(0)
    streams = [context.rng("classification null", index) for index in range(context.resamples)]
    size = -(-len(streams) // _CHUNKS)
    chunks = [streams[start : start + size] for start in range(0, len(streams), size)]
    work = partial(_rerun, validation, method, NullModel.of(validation.design))
    return np.concatenate(list(context.map(work, chunks, f"Resampling {method.name}")))


def _rerun(
    validation: Validation, method: Method, null: NullModel, streams: list[np.random.Generator]
) -> FloatArray:
    with one_thread():
        scores = [validation.run(method, null.draw(rng)).scores for rng in streams]
    return validation.split.auc(np.array(scores))


def one_thread() -> AbstractContextManager[object]:
    """Threads slow these small products down, and their number would change how sums are rounded."""
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    # SciPy's BLAS must be loaded by now to be found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def verdict(observed: float, null: FloatArray) -> dict[str, float]:
    """The p-value, and a 95% interval whose width comes from the spread of the reruns."""
    from scipy.stats import t

    if not len(null):
        return {}
    margin = t.ppf(0.975, len(null) - 1) * null.std(ddof=1) if len(null) > 1 else np.nan
    low, high = np.clip([observed - margin, observed + margin], 0, 1)
    p_value = (1 + np.sum(null >= observed)) / (1 + len(null))
    return {"ci_low": low, "ci_high": high, "p_value": p_value, "null_mean_auc": null.mean()}
