"""Standard errors and tests in a linear model whose rows have equal weights, and the false discovery rate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from neuroharm.stats.arrays import ratio, site_sums
from neuroharm.stats.linear import LinearModel, NormalEquations
from neuroharm.study import FloatArray, IntArray

_EXACT_FIT = 1e-8
"""A leverage this near to 1 means that the row is fitted exactly."""
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 20_000, (32, 1024)
_FEWEST_FOR_OWN_VARIANCE = 2.5
"""An estimate that rests on fewer people, in effect, gets the pooled variance in place of theirs."""


class Estimate(NamedTuple):
    """One slope in each region, or NaN where the other columns and the sites can stand in for it."""

    value: FloatArray
    se: FloatArray
    freedom: FloatArray
    """The degrees of freedom of ``value / se``."""
    sd: FloatArray
    """The residual SD."""
    pooled_se: FloatArray
    residual_freedom: FloatArray
    """The standard error and degrees of freedom of plain least squares, which pools the variance."""

    @property
    def margin(self) -> FloatArray:
        """Half of the 95% interval."""
        return stdtrit(self.freedom, 0.975) * self.se

    @property
    def p_value(self) -> FloatArray:
        """Two-sided."""
        return 2 * stdtr(self.freedom, -np.abs(ratio(self.value, self.se)))


class _Hat(NamedTuple):
    """Some clusters of one size. The arrays begin with the regions, or with one for all that share rows."""

    rows: IntArray
    """Clusters x size."""
    within: FloatArray
    """Each cluster's square of the hat matrix."""
    influence: FloatArray
    """What each row's value adds to the last slope."""


def _batches(model: LinearModel, clusters: IntArray, most_rows: int) -> Iterator[IntArray]:
    """Clusters x size of rows. Those of a site come together, so that a batch has few sites' own columns."""
    size, home = np.bincount(clusters), np.empty(clusters.max() + 1, dtype=np.intp)
    home[clusters] = model.site
    order = np.lexsort((clusters, home[clusters]))
    for own in np.unique(size[clusters]):
        rows, step = order[size[clusters[order]] == own].reshape(-1, own), max(1, most_rows // own)
        yield from (rows[start : start + step] for start in range(0, len(rows), step))


def _hats(
    model: LinearModel, equations: NormalEquations, inverse: FloatArray, clusters: IntArray
) -> Iterator[_Hat]:
    terms, regions = equations.terms, equations.regions
    varies = site_sums(model.site, len(model.sizes), model.weights, np.abs(model.centred))[:, terms] > 0
    for rows in _batches(model, clusters, int(np.clip(_CELLS_AT_ONCE // len(inverse), *_ROWS_AT_ONCE))):
        site = model.site[rows]
        used = np.flatnonzero(varies[np.unique(site)].any(axis=0))
        centred, share = model.rows_of(rows.ravel(), terms[used], regions)
        gain, influence = centred @ inverse[:, used[:, None], used], centred @ inverse[:, used, -1:]
        shape = (len(inverse), *rows.shape)
        within = np.einsum("rcip,rcjp->rcij", *(x.reshape(*shape, len(used)) for x in (gain, centred)))
        root = np.sqrt(share).reshape(shape)
        within += root[..., None] * root[:, :, None] * (site[:, :, None] == site[:, None])
        yield _Hat(rows, within, influence.sum(axis=2).reshape(shape))


def leverages(model: LinearModel) -> FloatArray:
    """Scans x regions, with 0 in the cells that the fit did not use."""
    leverage, alone = np.zeros(model.values.shape), np.arange(len(model.values))
    for equations in model.equations():
        for hat in _hats(model, equations, model.inverse(equations.gram), alone):
            leverage[hat.rows, equations.regions] = hat.within[:, :, 0, 0].T
    return leverage


def inflation(leverage: FloatArray) -> FloatArray:
    """1 / (1 - leverage), which turns a residual into its leave-one-out one; 0 for a row fitted exactly."""
    return 1 / np.where(leverage < 1 - _EXACT_FIT, 1 - leverage, np.inf)


def last_slope(model: LinearModel, *, robust: bool = True, clusters: IntArray | None = None) -> Estimate:
    """The slope of the design's last column, which every region must take, with its standard error.

    Robust errors are the jackknife's: HC3, or CR3 over ``clusters`` (MacKinnon and White 1985; Bell and
    McCaffrey 2002). Their degrees of freedom are the effective number of clusters less one (Carter, Schnepel
    and Steigerwald 2017), so that a small group is judged as small however many controls there are.
    """
    residuals = np.nan_to_num(model.residuals(), copy=False)
    squares, freedom = np.einsum("ij,ij->j", residuals, residuals), model.freedom
    # For unit noise, the slope's variance is the sum of the clusters' shares. Unevenness sums their squares.
    variance, jackknife, unevenness, spare = np.zeros((4, len(squares)))
    clusters = np.arange(len(residuals)) if clusters is None else clusters
    for equations in model.equations():
        regions, inverse = equations.regions, model.inverse(equations.gram)
        estimable = np.einsum("rij,rij->ri", inverse, equations.gram)
        spare[regions] = np.round(freedom[regions] - estimable.sum(axis=1))
        variance[regions] = np.where(np.abs(estimable[:, -1] - 1) <= 1e-6, inverse[:, -1, -1], np.nan)
        for hat in _hats(model, equations, inverse, clusters) if robust else ():
            errors = residuals[hat.rows[..., None], regions]
            changes = np.einsum("cir,rci->cr", errors, _left_out(hat))
            jackknife[regions] += np.einsum("cr,cr->r", changes, changes)
            unevenness[regions] += np.sum(np.sum(hat.influence**2, axis=2) ** 2, axis=1)
    sd, effective = np.sqrt(ratio(squares, spare)), ratio(variance**2, unevenness)
    pooled, is_own = sd * np.sqrt(variance), effective >= _FEWEST_FOR_OWN_VARIANCE
    se = np.where(is_own, np.sqrt(jackknife), pooled)
    freedom = np.where(is_own, np.minimum(effective - 1, spare), spare)
    is_known = (sd > 1e-9 * np.abs(model.centre)) & ~np.isnan(variance)
    return Estimate(*np.where(is_known, [model.slopes[-1], se, freedom, sd, pooled, spare], np.nan))


def _left_out(hat: _Hat) -> FloatArray:
    """Weights that sum a cluster's residuals into the change from leaving it out: (I - H)⁻¹ influence."""
    size, influence = hat.rows.shape[1], hat.influence[..., None]
    if size == 1:
        return hat.influence * inflation(hat.within[..., 0])
    if np.einsum("rcii->rc", hat.within).max() < 1 - _EXACT_FIT:
        return np.asarray(np.linalg.solve(np.eye(size) - hat.within, influence)[..., 0], dtype=np.float64)
    spectrum, axes = np.linalg.eigh(hat.within)
    return ((axes * inflation(spectrum)[:, :, None]) @ axes.mT @ influence)[..., 0]


def q_values(p_values: FloatArray, families: IntArray | None = None) -> FloatArray:
    """The p-values adjusted for the false discovery rate (Benjamini and Hochberg 1995). NaN is no test.

    With ``families``, each family of tests is adjusted apart.
    """
    q = np.array(p_values, dtype=np.float64)
    families = np.zeros(len(q), dtype=np.intp) if families is None else families
    for family in np.unique(families):
        tested = np.flatnonzero((families == family) & ~np.isnan(q))
        descending = tested[np.argsort(-q[tested])]
        q[descending] = np.minimum.accumulate(q[descending] * len(tested) / np.arange(len(tested), 0, -1))
    return q
