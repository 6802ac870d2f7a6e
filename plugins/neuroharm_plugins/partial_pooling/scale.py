"""The scale on which site is removed, which keeps a measure that cannot be negative from becoming so."""

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray, Study
from neuroharm.plugin.stats import column_means

_WIDE = 0.25
"""A size whose SD is this share of its mean has zero within 4 SD, and is skewed, as ventricles are."""


def needs_logarithm(study: Study, is_signed: BoolArray) -> BoolArray:
    """The sizes that vary widely. In the others a logarithm would only magnify failed segmentations."""
    is_size = np.array([region.measure is not None for region in study.regions]) & ~is_signed
    if study.grid or not is_size.any():
        return np.zeros(len(is_size), dtype=bool)
    values = study.values if study.is_first_scan.all() else study.values[study.is_first_scan]
    mean, mean_square = values.mean(axis=0), np.einsum("ij,ij->j", values, values) / len(values)
    gappy = np.isnan(mean)
    mean[gappy], mean_square[gappy] = column_means(values[:, gappy]), column_means(values[:, gappy] ** 2)
    return is_size & (mean_square > (1 + _WIDE**2) * mean**2)


def on_scale(values: FloatArray, is_logged: BoolArray) -> FloatArray:
    """A copy with the logarithms of these regions. A size that is not positive has none, and is NaN."""
    scaled, sizes = values.copy(), values[:, is_logged]
    scaled[:, is_logged] = np.log(np.where(sizes > 0, sizes, np.nan))
    return scaled


def changed(values: FloatArray, change: FloatArray, is_logged: BoolArray, is_signed: BoolArray) -> FloatArray:
    """``values`` after a ``change`` on the scale of :func:`on_scale`. An unsigned zero stays zero."""
    result = values + change
    if (steep := result < -change).any():
        # Past half the way to zero, y + d goes on as y² / 4|d|: the same value and slope there, and no ties.
        steep &= (values >= 0) & ~is_signed
        result[steep] = values[steep] ** 2 / (-4 * change[steep])
    if not values.all():
        result[(values == 0) & ~is_signed] = 0.0
    factors = np.exp(change[:, is_logged])
    result[:, is_logged] = values[:, is_logged] * np.where(np.isnan(factors), 1, factors)
    return result
