"""The resampling test: the whole cross-validation again, on data in which the groups do not differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.skew import skewed_part
from neuroharm.analyses.classify.threads import one_thread
from neuroharm.analyses.classify.trends import age_terms
from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.plugin import Context, FloatArray, IntArray
from neuroharm.plugin.linear import Design, inflation, leverages, site_slopes, site_sums

_CHUNKS = 32
_MOST_STACKED, _USUAL_CELLS, _MOST_CELLS = 50, 8_000_000, 80_000_000
_MOST_DIGITS = 12
"""Numbers further from 1 than this have sums of squares that single precision may not hold."""
_PLAINLY_LARGE_P = 0.1
# These keep the relative error of a large p under a quarter, and that of the interval's width near a tenth.
_FEWEST_EXCEEDING, _FEWEST_RERUNS = 20, 49


@dataclass(frozen=True, eq=False)
class NullModel:
    """A wild bootstrap. It keeps each person's site, covariates, noise level and missing cells.

    It also keeps the residuals' skew, the age terms, and other age trends as far as they exceed chance.
    """

    fitted: FloatArray
    residuals: FloatArray
    family: IntArray

    @classmethod
    def of(cls, design: StudyDesign) -> Self:
        # As in the folds, every region takes every covariate.
        study, is_compared = replace(design.study, size_covariate=None), design.labels >= 0
        # Between two diseases, being a patient stays in the model. Each model adds one kind of age trend.
        of_age = age_terms(study)
        shapes = [Design.of(study)] if of_age.size else [Design.of(study), Design.curved(study)]
        models = [shape.fit(study, is_compared, of_age) for shape in shapes]
        models.append(shapes[-1].fit(study, is_compared, of_age, site_slopes(study)))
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
        skew = skewed_part(design, noise)
        fitted += skew
        noise -= skew
        return cls(fitted, noise, np.unique(study.family, return_inverse=True)[1])

    def centred(self, site: IntArray) -> Self:
        """Without the sites' levels. What is left usually fits single precision, which halves the work."""
        ones, n_sites = np.ones(len(site)), site.max() + 1
        sums = site_sums(site, n_sites, ones, np.nan_to_num(self.fitted))
        levels = sums / np.maximum(site_sums(site, n_sites, ones, 1.0 - np.isnan(self.fitted)), 1)
        parts = {"fitted": self.fitted - levels[site], "residuals": self.residuals}
        sizes = np.fmax.reduce(np.abs(self.fitted), initial=0.0)
        kind = np.float64 if np.any(np.abs(np.log10(sizes[sizes > 0])) > _MOST_DIGITS) else np.float32
        cast: dict[str, Any] = {name: part.astype(kind, "C") for name, part in parts.items()}
        return replace(self, **cast)

    def draw(self, streams: Sequence[np.random.Generator]) -> FloatArray:
        """Scans x streams x regions. Relatives share a sign, which keeps their likeness."""
        signs = np.column_stack([rng.choice([-1.0, 1.0], size=self.family.max() + 1) for rng in streams])
        tables = self.residuals[:, None] * signs.astype(self.residuals.dtype)[self.family, :, None]
        tables += self.fitted[:, None]
        return tables


def null_aucs(
    validation: Validation, method: Method, context: Context, observed: float | None = None
) -> FloatArray:
    """The AUC of each rerun. Given the ``observed`` AUC, the reruns stop once p is sure to be above 0.1.

    That is the sequential test of Besag and Clifford (1991). It stops at a rerun that depends on the AUCs
    alone, and a rerun is always in the same stack. So neither the rounds in which they are computed nor the
    number of workers changes the result.
    """
    aucs, most = np.empty(0), context.resamples
    if not most:
        return aucs
    null, size = NullModel.of(validation.design), _stack_size(validation, method)
    if method.harmonizer.only_shifts_sites:
        null = null.centred(validation.design.study.site.codes)
    work = partial(_rerun, validation, method, null)
    enough = max(_FEWEST_EXCEEDING, int(_PLAINLY_LARGE_P * (most + 1)))
    stop = most if observed is None else max(_FEWEST_RERUNS, enough)
    while len(aucs) < most:
        stacks = [
            [context.rng("classification null", index) for index in range(first, min(first + size, most))]
            for first in range(len(aucs), min(stop, most), size)
        ]
        step = -(-len(stacks) // _CHUNKS)
        chunks = [stacks[start : start + step] for start in range(0, len(stacks), step)]
        aucs = np.concatenate([aucs, *context.map(work, chunks, f"Resampling {method.name}")])
        if observed is not None:
            exceeding = np.flatnonzero(aucs >= observed)
            if len(exceeding) >= enough:
                return aucs[: max(exceeding[enough - 1] + 1, _FEWEST_RERUNS)]
            # The next round goes a little beyond where the reruns so far say that the test will stop.
            stop = int(1.2 * len(aucs) * enough / max(len(exceeding), 1))
    return aucs


def _stack_size(validation: Validation, method: Method) -> int:
    """How many reruns are made together. If a plugin takes them one by one, few suit the workers better."""
    cells = validation.design.study.values.size
    most = min(max(_USUAL_CELLS // cells, 8), _MOST_CELLS // cells, _MOST_STACKED)
    return max(most if validation.can_stack(method) else most // 5, 1)


def _rerun(
    validation: Validation, method: Method, null: NullModel, stacks: list[list[np.random.Generator]]
) -> FloatArray:
    with one_thread():
        scores = [
            held_out.scores
            for streams in stacks
            for held_out in validation.run_each(
                method, null.draw(streams), is_centred=method.harmonizer.only_shifts_sites
            )
        ]
    return validation.split.auc(np.array(scores))


def verdict(observed: float, null: FloatArray) -> dict[str, float]:
    """The p-value, and a 95% interval whose width comes from the spread of the reruns."""
    if not len(null):
        return {}
    margin = stdtrit(len(null) - 1, 0.975) * null.std(ddof=1) if len(null) > 1 else np.nan
    low, high = np.clip([observed - margin, observed + margin], 0, 1)
    p_value = (1 + np.sum(null >= observed)) / (1 + len(null))
    return {"ci_low": low, "ci_high": high, "p_value": p_value, "null_mean_auc": null.mean()}
