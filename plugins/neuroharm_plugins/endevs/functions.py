"""ENDevs and Rényi heterogeneity as plain functions of arrays and DataFrames."""

import warnings
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neuroharm.plugin import DataError, FloatArray, NeuroharmWarning, UsageError, listing
from neuroharm_plugins.endevs.patterns import Patterns, Tail, patterns_of
from neuroharm_plugins.endevs.renyi import log_heterogeneity


@dataclass(frozen=True, eq=False)
class Decomposition:
    """γ = αβ (Nunes et al. 2020, Eq. 6). The details are Series if the input was a DataFrame."""

    alpha: float
    """The effective number of features per person (Eq. 9)."""
    beta: float
    """The effective number of patterns (Eq. 10)."""
    gamma: float
    """The effective number of features in the pooled sample (Eq. 7)."""
    per_person: Any
    """Each person's effective number of features (Eq. 5)."""
    pooled: Any
    """The pooled distribution over features (Eq. 8)."""


def endevs(
    z: ArrayLike, c: float = 0.01, q: float = 1.0, tail: Tail = "abs", weights: ArrayLike | None = None
) -> Decomposition:
    """The effective number of deviation patterns (``.beta``) in people x features of z-scores.

    Each person keeps the share ``c`` of the features: those with the largest |z| (``"abs"``), the highest
    z (``"high"``) or the lowest (``"low"``). The value grows with the number of people, so compare groups
    only at equal size.
    """
    return _decomposition(_patterns(z, c, tail), q, weights, z)


def deviation_patterns(z: ArrayLike, c: float = 0.01, tail: Tail = "abs") -> Any:
    """Each person's distribution over their most deviant features (Eq. 4), in the form of ``z``."""
    psi = np.zeros(np.shape(z))
    np.put_along_axis(psi, *_patterns(z, c, tail), axis=1)
    return pd.DataFrame(psi, z.index, z.columns) if isinstance(z, pd.DataFrame) else psi


def decompose(abundances: ArrayLike, q: float = 1.0, weights: ArrayLike | None = None) -> Decomposition:
    """α, β and γ of any rows of counts or probabilities, such as communities x species."""
    shares = _distributions(_matrix(abundances), "abundances")
    return _decomposition(Patterns(np.indices(shares.shape)[1], shares), q, weights, abundances)


def renyi_heterogeneity(p: ArrayLike, q: float = 1.0) -> Any:
    """The effective number of states (Eq. 2) of counts or probabilities, along the last axis."""
    _check_order(q)
    shares = _distributions(np.asarray(p, dtype=np.float64), "probabilities")
    return np.count_nonzero(shares, axis=-1) * 1.0 if q == 0 else np.exp(log_heterogeneity(shares, q))


def density_heterogeneity(density: ArrayLike, cell_volume: float, q: float = 1.0) -> float:
    """The effective length, area or volume (Eq. 3) of a density tabulated on an even grid of any dimension.

    ``cell_volume`` is the product of the grid's steps. The density need not be normalized.
    """
    if not 0 < cell_volume < np.inf:
        raise UsageError(f"cell_volume must be a positive number, not {cell_volume}.")
    return float(cell_volume * renyi_heterogeneity(np.ravel(density), q))


def _patterns(z: ArrayLike, c: float, tail: Tail) -> Patterns:
    if not 0 < c <= 1:
        raise UsageError(f"c is a share of the features, above 0 and at most 1, not {c}.")
    if tail not in get_args(Tail):
        raise UsageError(f"tail must be one of {listing(get_args(Tail))}, not {tail!r}.")
    return patterns_of(_matrix(z), [c], tail)[0]


def _decomposition(patterns: Patterns, q: float, weights: ArrayLike | None, source: Any) -> Decomposition:
    _check_order(q)
    log_features = patterns.log_features(q)
    has_pattern = ~np.isnan(log_features)
    w = _weights(weights, has_pattern, source)
    # Eq. 9 is the heterogeneity of the joint distribution w_i ψ_ij over that of w, at every q.
    joint = (patterns.psi * w[:, None]).ravel()
    pooled = np.bincount(patterns.features.ravel(), joint, np.shape(source)[1]).astype(np.float64)
    alpha = float(np.exp(log_heterogeneity(joint, q) - log_heterogeneity(w, q)))
    gamma = float(np.exp(log_heterogeneity(pooled, q)))
    per_person = np.exp(log_features)
    if isinstance(source, pd.DataFrame):
        per_person, pooled = pd.Series(per_person, source.index), pd.Series(pooled, source.columns)
    return Decomposition(alpha, gamma / alpha, gamma, per_person, pooled)


def _weights(weights: ArrayLike | None, has_pattern: Any, source: object) -> FloatArray:
    if isinstance(weights, pd.Series) and isinstance(source, pd.DataFrame):
        weights = weights.reindex(source.index)
    w = np.ones(len(has_pattern)) if weights is None else np.asarray(weights, dtype=np.float64)
    if w.shape != has_pattern.shape:
        raise DataError(f"Give one weight for each of the {len(has_pattern)} rows, not shape {w.shape}.")
    if not has_pattern.any():
        raise DataError("No row has a pattern: every value is missing or zero.")
    if not has_pattern.all():
        rows = listing(np.flatnonzero(~has_pattern))
        message = f"Rows with only missing or zero values have no pattern and were left out: {rows}."
        warnings.warn(message, NeuroharmWarning, stacklevel=4)
    return _distributions(w * has_pattern, "weights")


def _matrix(table: ArrayLike) -> FloatArray:
    if isinstance(table, pd.DataFrame):
        if texts := [name for name, kind in table.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
            raise DataError(f"These columns are not numbers: {listing(texts)}. Keep the features alone.")
        table = table.to_numpy(dtype=np.float64, na_value=np.nan)
    matrix = np.asarray(table, dtype=np.float64)
    if matrix.ndim != 2 or not matrix.size:
        raise DataError(f"Expected one row per person and one column per feature, not shape {matrix.shape}.")
    if len(rows := np.flatnonzero(np.isinf(matrix).any(axis=1))):
        raise DataError(f"There are infinite values in row(s) {listing(rows)}. Cap them, or set them to NaN.")
    return matrix


def _distributions(amounts: FloatArray, what: str) -> FloatArray:
    totals = amounts.sum(axis=-1, keepdims=True)
    if not (np.isfinite(totals).all() and (amounts >= 0).all() and (totals > 0).all()):
        raise DataError(f"The {what} must be finite, not negative, and not all zero.")
    return amounts / totals


def _check_order(q: float) -> None:
    if not q >= 0:
        raise UsageError(f"q must be 0 or more, not {q}.")
