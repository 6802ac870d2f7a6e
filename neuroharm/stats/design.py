"""A study's covariates as the columns of a design matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from neuroharm.errors import DesignError, listing
from neuroharm.stats.linear import LinearModel
from neuroharm.stats.splines import SplineCoder
from neuroharm.study import AGE, BoolArray, Factor, FloatArray, Study
from neuroharm.study.selection import levels_of

# Ageing is curved, and sites differ in their age trends. These are the people that it takes to see either.
_FEWEST_FOR_A_CURVE, _FEWEST_FOR_A_SITE_SLOPE = 30, 10
_AGE_KNOTS = 4


@dataclass(frozen=True, eq=False)
class CovariateCoder:
    """Covariates as centred, scaled columns: one per number, and one per level but the first of a factor."""

    levels: Mapping[str, tuple[str, ...] | None]
    mean: FloatArray
    scale: FloatArray

    @classmethod
    def of(cls, study: Study, names: Sequence[str] | None = None) -> Self:
        levels = levels_of(study, names=names)
        raw = _raw_columns(study, levels)
        return cls(levels, raw.mean(axis=0), np.where(np.ptp(raw, axis=0) > 0, raw.std(axis=0), np.inf))

    @property
    def owners(self) -> list[str]:
        """The covariate behind each column."""
        return [name for name, levels in self.levels.items() for _ in (levels[1:] if levels else [name])]

    def matrix(self, study: Study) -> FloatArray:
        """Scans x columns. A covariate that was constant in training gives zeros."""
        return (_raw_columns(study, self.levels) - self.mean) / self.scale

    def applies(self, study: Study, width: int | None = None) -> BoolArray:
        """Columns x regions: whether the region takes that covariate, as a thickness takes no head size.

        ``width`` counts further columns too, which every region takes.
        """
        owners = self.owners
        applies = np.ones((len(owners) if width is None else width, len(study.regions)), dtype=bool)
        for block in study.blocks:
            for column, name in enumerate(owners):
                if name not in block.covariates:
                    applies[column, block.regions] = False
        return applies

    def to_state(self) -> dict[str, Any]:
        """For a model file; ``CovariateCoder(**state)`` restores it."""
        return {"levels": dict(self.levels), "mean": self.mean, "scale": self.scale}


def _raw_columns(study: Study, levels: Mapping[str, tuple[str, ...] | None]) -> FloatArray:
    parts = [
        study.numbers(name)[:, None] if known is None else indicators(study.factor(name), known[1:])
        for name, known in levels.items()
    ]
    return np.hstack([np.empty((len(study), 0)), *parts])


def indicators(factor: Factor, levels: Sequence[str]) -> FloatArray:
    """Rows x ``levels`` of ones and zeros."""
    return (factor.codes_in(levels)[:, None] == np.arange(len(levels))).astype(np.float64)


def has_ages(study: Study) -> bool:
    """Whether age is a covariate, and in numbers."""
    return AGE in study.covariates and not isinstance(study.columns[AGE], Factor)


def site_slopes(study: Study, name: str = AGE) -> FloatArray:
    """Scans x columns: a numeric covariate at each of the larger sites, and zero elsewhere."""
    if name not in study.covariates or isinstance(study.columns[name], Factor):
        return np.empty((len(study), 0))
    larger = np.flatnonzero(study.site[study.first_scans(per_site=True)].counts >= _FEWEST_FOR_A_SITE_SLOPE)
    return (study.site.codes[:, None] == larger) * CovariateCoder.of(study, [name]).matrix(study)


def visit_weights(study: Study) -> FloatArray:
    """Weights by which a person counts once at a site, however often they were scanned there."""
    if study.factor("participant_id").counts.max(initial=0) <= 1:
        return np.ones(len(study))
    visit = study.person * len(study.site.levels) + study.site.codes
    _, which, repeats = np.unique(visit, return_inverse=True, return_counts=True)
    return 1 / repeats[which]


@dataclass(frozen=True, eq=False)
class Design:
    """The covariates' columns and then, if age has a spline, the bends of its curve."""

    coder: CovariateCoder
    spline: SplineCoder | None = None

    @classmethod
    def of(cls, study: Study, age_knots: int | None = None) -> Self:
        """Every covariate as a straight line, unless age is given knots."""
        spline = SplineCoder.of(study.numbers(AGE), age_knots) if age_knots else None
        return cls(CovariateCoder.of(study), spline)

    @classmethod
    def curved(cls, study: Study) -> Self:
        """With a curve in age wherever there are enough people to show one."""
        is_enough = has_ages(study) and study.is_first_scan.sum() >= _FEWEST_FOR_A_CURVE
        return cls.of(study, _AGE_KNOTS if is_enough else None)

    def matrix(self, study: Study) -> FloatArray:
        straight = self.coder.matrix(study)
        return np.hstack([straight, self.spline.matrix(study.numbers(AGE))]) if self.spline else straight

    def fit(self, study: Study, *more: NDArray[Any]) -> LinearModel:
        """``values ~ site + this design + more``, for ``study.site.present``. A person counts once a site."""
        matrix = np.column_stack([self.matrix(study), *more])
        site, applies = study.site.codes_in(study.site.present), self.coder.applies(study, matrix.shape[1])
        return LinearModel(study.values, matrix, site, visit_weights(study), applies)

    def refuse_aliased(self, model: LinearModel) -> None:
        """Raise where a covariate cannot be told from site in a model of this design."""
        owners = self.coder.owners
        if names := dict.fromkeys(compress(owners, model.aliased(len(owners)))):
            raise DesignError(
                f"Site is aliased (fully confounded) with {listing(names)}: among the scans learnt from, "
                "that differs between sites in a way that it never does within one, so its effect cannot be "
                "kept while site is removed. Name the other covariates with --covariates, and it is removed "
                "with site."
            )

    def to_state(self) -> dict[str, Any]:
        """For a model file; :meth:`from_state` restores it."""
        return {"coder": self.coder.to_state(), "spline": self.spline and vars(self.spline)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(CovariateCoder(**state["coder"]), state["spline"] and SplineCoder(**state["spline"]))
