"""Standard errors and tests in a linear model whose rows have equal weights, and the false discovery rate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from neuroharm.stats.arrays import missing_patterns, ratio, site_sums
from neuroharm.stats.linear import LinearModel
from neuroharm.study import FloatArray, IntArray

_EXACT_FIT = 1e-8
"""A leverage this near to 1 means that the row is fitted exactly."""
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
    """The hat matrix that some regions share: ``gain @ centred.T``, plus ``share`` within a site."""

    rows: IntArray
    regions: IntArray
    site: IntArray
    share: FloatArray
    centred: FloatArray
    gain: FloatArray

    @property
    def leverage(self) -> FloatArray:
        return self.share + np.einsum("ij,ij->i", self.gain, self.centred)


def _hats(model: LinearModel, residuals: FloatArray) -> Iterator[_Hat]:
    for observed, regions in missing_patterns(residuals):
        site = model.site[observed]
        share = model.has_sites / np.bincount(site)[site]
        design = model.design[observed]
        centred = design - site_sums(site, len(model.sizes), share, design)[site]
        for terms, alike in model.terms_of(regions):
            own = centred[:, terms]
            yield _Hat(
                np.flatnonzero(observed), regions[alike], site, share, own, own @ model.inverse(own.T @ own)
            )


def leverages(model: LinearModel) -> FloatArray:
    """Scans x regions, with 0 in the cells that the fit did not use."""
    leverage = np.zeros(model.values.shape)
    for hat in _hats(model, model.residuals()):
        leverage[np.ix_(hat.rows, hat.regions)] = hat.leverage[:, None]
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
    residuals = model.residuals()
    se, freedom, sd, pooled, spares = np.full((5, residuals.shape[1]), np.nan)
    for hat in _hats(model, residuals):
        influence, spare = hat.gain[:, -1], np.round(len(hat.rows) - hat.leverage.sum())
        if spare < 1 or abs(influence @ hat.centred[:, -1] - 1) > 1e-6:
            continue
        errors = residuals[np.ix_(hat.rows, hat.regions)]
        sd[hat.regions] = np.sqrt(np.einsum("ij,ij->j", errors, errors) / spare)
        cluster = np.unique(hat.rows if clusters is None else clusters[hat.rows], return_inverse=True)[1]
        shares = np.bincount(cluster, influence**2)
        pooled[hat.regions], spares[hat.regions] = sd[hat.regions] * np.sqrt(shares.sum()), spare
        effective = shares.sum() ** 2 / (shares @ shares)
        if robust and effective >= _FEWEST_FOR_OWN_VARIANCE:
            changes = site_sums(cluster, len(shares), _left_out(hat, influence, cluster), errors)
            se[hat.regions] = np.sqrt(np.einsum("ij,ij->j", changes, changes))
            freedom[hat.regions] = min(effective - 1, spare)
        else:
            se[hat.regions], freedom[hat.regions] = pooled[hat.regions], spare
    is_known = sd > 1e-9 * np.abs(model.centre)
    return Estimate(*np.where(is_known, [model.slopes[-1], se, freedom, sd, pooled, spares], np.nan))


def _left_out(hat: _Hat, influence: FloatArray, cluster: IntArray) -> FloatArray:
    """Weights that sum a cluster's residuals into the change from leaving it out: (I - H)⁻¹ influence."""
    weights, sizes = influence * inflation(hat.leverage), np.bincount(cluster)
    order = np.argsort(cluster, kind="stable")
    for size in np.unique(sizes[sizes > 1]):
        rows = order[sizes[cluster[order]] == size].reshape(-1, size)
        same_site = hat.site[rows][:, :, None] == hat.site[rows][:, None]
        block = hat.gain[rows] @ hat.centred[rows].mT + same_site * hat.share[rows][:, None]
        spectrum, axes = np.linalg.eigh(block)
        weights[rows] = ((axes * inflation(spectrum)[:, None]) @ axes.mT @ influence[rows][..., None])[..., 0]
    return weights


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
