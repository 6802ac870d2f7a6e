"""How well the norms fit controls that they have not seen."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from neuroharm.plugin import AGE, SEX, BoolArray, Factor, FloatArray, Study, Table
from neuroharm.plugin.stats import by_region, column_means, ratio, region_blocks

_TAILS = {1.96: "5%", 3.29: "0.1%"}
_AGE_BANDS = 5
_Z_COLUMNS = {
    "z_mean": "Mean z; it should be 0.",
    "z_sd": "SD of z; it should be 1.",
    **{
        f"share_beyond_{cut}": f"Share of |z| above {cut}; it should be {due}." for cut, due in _TAILS.items()
    },
}
_FIT_COLUMNS = {
    "n": "Held-out control scans.",
    "explained_variance": "One less the variance of value minus predicted median, over that of the value.",
    "msll": "Mean log loss less that of a normal with the training mean and SD or, for published norms, "
    "these controls' own. Lower is better.",
    "z_skew": "Skew of z; it should be 0.",
    "z_kurtosis": "Excess kurtosis of z; it should be 0.",
    **_Z_COLUMNS,
}


def fit_frame(study: Study, z: FloatArray, losses: FloatArray, controls: BoolArray) -> pd.DataFrame:
    count, error, squared_error, loss = losses
    variance = np.empty(z.shape[1])
    for block in region_blocks(z.shape[1], len(z)):
        scored = np.where(np.isnan(z[controls, block]), np.nan, study.values[controls, block])
        variance[block] = column_means((scored - column_means(scored)) ** 2)
    n, *statistics = by_region(_describe, z, controls)
    names = ["z_mean", "z_sd", "z_skew", "z_kurtosis", *(f"share_beyond_{cut}" for cut in _TAILS)]
    return pd.DataFrame(
        {
            "region": study.region_names,
            "n": n.astype(int),
            "explained_variance": 1 - ratio(ratio(squared_error, count) - ratio(error, count) ** 2, variance),
            "msll": ratio(loss, count),
            **dict(zip(names, statistics, strict=True)),
        }
    )


def fit_table(frame: pd.DataFrame, model_name: str, n_folds: int | None) -> Table:
    description = "Fit and calibration of each region's norms, on held-out controls."
    return Table(frame, description, _FIT_COLUMNS, {"Model": model_name, "Folds": n_folds})


def _describe(z: FloatArray) -> list[FloatArray]:
    n, mean = np.sum(~np.isnan(z), axis=0), column_means(z)
    centred = z - mean
    squares = centred * centred
    variance = column_means(squares)
    return [
        n,
        mean,
        np.sqrt(ratio(n * variance, n - 1)),
        ratio(column_means(squares * centred), variance**1.5),
        ratio(column_means(squares * squares), variance**2) - 3,
        *(ratio(np.sum(np.abs(z) > cut, axis=0), n) for cut in _TAILS),
    ]


def calibration_table(study: Study, z: FloatArray, controls: BoolArray) -> Table:
    sums = np.zeros((3 + len(_TAILS), len(z)))
    for block in region_blocks(z.shape[1], len(z)):
        cells = z[:, block]
        parts = ~np.isnan(cells), cells, cells**2, *(np.abs(cells) > cut for cut in _TAILS)
        sums += [np.nansum(part, axis=1) for part in parts]
    rows = []
    for by, level, chosen in _subsets(study, controls):
        count, *totals = sums[:, chosen].sum(axis=1)
        mean, square, *shares = ratio(totals, count)
        people = len(np.unique(study.person[chosen]))
        rows.append((by, level, int(chosen.sum()), people, mean, np.sqrt(max(square - mean**2, 0)), *shares))
    columns = {
        "by": "What the controls are split by: all, site, sex or age.",
        "level": "The site, the sex or the band of ages.",
        "n": "Held-out control scans.",
        "people": "The people that they are of.",
        **_Z_COLUMNS,
    }
    frame = pd.DataFrame(rows, columns=list(columns))
    return Table(frame, "Held-out controls' z, pooled over regions.", columns)


def _subsets(study: Study, controls: BoolArray) -> Iterator[tuple[str, str, BoolArray]]:
    yield "all", "all", controls
    for name in ("site", SEX):
        if isinstance(factor := study.columns.get(name), Factor):
            for level in factor[controls].present:
                yield name, level, controls & factor.is_in(level)
    if isinstance(age := study.columns.get(AGE), np.ndarray) and (aged := controls & ~np.isnan(age)).any():
        band = np.searchsorted(np.quantile(age[aged], np.arange(1, _AGE_BANDS) / _AGE_BANDS), age)
        for index in np.unique(band[aged]):
            chosen = aged & (band == index)
            yield AGE, f"{age[chosen].min():.3g} to {age[chosen].max():.3g}", chosen
