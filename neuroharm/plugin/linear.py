"""Least squares of every region on site and covariates, with missing cells kept local."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from neuroharm.study import BoolArray, Factor, FloatArray, IntArray, Study


@dataclass(frozen=True, eq=False)
class CovariateCoder:
    """Covariates as centred, scaled columns: one per number, and one per level but the first of a factor."""

    levels: Mapping[str, tuple[str, ...] | None]
    mean: FloatArray
    scale: FloatArray

    @classmethod
    def of(cls, study: Study, names: Sequence[str] | None = None) -> Self:
        columns = {name: study.columns[name] for name in (study.covariates if names is None else names)}
        levels = {name: c.present if isinstance(c, Factor) else None for name, c in columns.items()}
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


def missing_patterns(values: FloatArray) -> Iterator[tuple[BoolArray, IntArray]]:
    """(observed rows, columns) for each set of columns that miss the same rows."""
    missing = np.isnan(values)
    columns_by_pattern: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(np.packbits(missing, axis=0).T):
        columns_by_pattern.setdefault(pattern.tobytes(), []).append(column)
    for columns in columns_by_pattern.values():
        yield ~missing[:, columns[0]], np.array(columns)


def least_squares(design: FloatArray, values: FloatArray) -> FloatArray:
    """Design columns x regions of coefficients, each region on its observed rows.

    Scale the design's columns alike. Where they are dependent, the solution is the smallest one.
    """
    missing = np.isnan(values)
    gram = design.T @ design
    moments = design.T @ np.where(missing, 0.0, values)
    coefficients = _pseudo_inverse(gram) @ moments
    if len(gappy := np.flatnonzero(missing.any(axis=0))):
        for observed, columns in missing_patterns(values[:, gappy]):
            rows = design[observed]
            coefficients[:, gappy[columns]] = _pseudo_inverse(rows.T @ rows) @ moments[:, gappy[columns]]
    return coefficients


def _pseudo_inverse(gram: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.pinv(gram, rcond=1e-11, hermitian=True), dtype=np.float64)
