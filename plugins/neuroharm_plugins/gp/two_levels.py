"""A Bayesian regression in each region of one site, where the regions share part of every coefficient.

They also share part of each person's noise, so the shared coefficients are learnt from one number per scan,
its mean over regions, and are no surer for there being many regions. Arrays of cells are regions x scans.
"""

import numpy as np
from scipy.special import softmax

from neuroharm.plugin import FloatArray
from neuroharm.plugin.stats import ratio
from neuroharm_plugins.gp.site_priors import FEWEST_TO_SHARE

# The degrees of freedom of the Student's t priors, for a whole site and for one of its regions.
_SITE_FREEDOM, _REGION_FREEDOM = 2.0, 4.0
_WIDENINGS, _ROWS_FOR_WIDENING = np.geomspace(0.5, 1000, 28), 200
# The share of the noise variance that regions have in common, and how many people's worth of weight it has.
_COMMON_NOISE, _COMMON_NOISE_PEOPLE, _MOST_COMMON_NOISE = 0.3, 4.0, 0.8


class TwoLevels:
    def __init__(self, design: FloatArray, shared: FloatArray, own: FloatArray) -> None:
        """``design`` is scans x columns. The prior variances are per column, and regions x columns."""
        self.design, self.products = design, (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        self.is_sharing = len(own) >= FEWEST_TO_SHARE
        self.shared = _Level(shared[None] * self.is_sharing)
        self.own = _Level(own if self.is_sharing else own + shared)

    @property
    def coefficients(self) -> FloatArray:
        return self.shared.mean + self.own.mean

    @property
    def covariance(self) -> FloatArray:
        return self.shared.covariance + self.own.covariance

    def predict(self) -> FloatArray:
        return self.coefficients @ self.design.T

    def variance(self) -> FloatArray:
        return self.covariance.reshape(len(self.own.mean), -1) @ self.products.T

    def start_at(self, offsets: FloatArray) -> None:
        self.shared.mean[0, 0] = np.median(offsets) * self.is_sharing
        self.own.mean[:, 0] = offsets - self.shared.mean[0, 0]

    def update(self, targets: FloatArray, precision: FloatArray, shares: FloatArray) -> None:
        """``shares`` make each person count once."""
        common = 0.0
        if self.is_sharing:
            # Own coefficients that do not sum to zero would hide some of the shared ones.
            own = (self.own.mean - self.own.mean.mean(axis=0)) @ self.design.T
            series = np.nan_to_num(ratio(np.sum(precision * (targets - own), axis=0), precision.sum(axis=0)))
            weights = precision.mean(axis=0) * shares
            common = self._common_noise(series, weights, shares)
            self.shared.solve(self, series[None], weights[None] / common)
            targets = targets - series
        self.own.solve(self, targets, precision * shares / (1 - common))

    def _common_noise(self, series: FloatArray, weights: FloatArray, shares: FloatArray) -> float:
        errors = (series - self.design @ self.shared.mean[0]) ** 2
        if self.shared.is_solved:
            errors = errors + self.products @ self.shared.covariance.ravel()
        found = (weights @ errors + _COMMON_NOISE * _COMMON_NOISE_PEOPLE) / (
            shares.sum() + _COMMON_NOISE_PEOPLE
        )
        return min(float(found), _MOST_COMMON_NOISE)


class _Level:
    """The posterior of rows x columns of coefficients."""

    def __init__(self, expected: FloatArray) -> None:
        self.expected, self.mean, self.is_solved = expected, np.zeros(expected.shape), False
        self.covariance: FloatArray = expected[:, :, None] * np.eye(expected.shape[1])

    def solve(self, model: TwoLevels, targets: FloatArray, weights: FloatArray) -> None:
        precision = (weights @ model.products).reshape(self.covariance.shape)
        moments = (weights * targets) @ model.design
        # The columns are nearly orthogonal, so each can be judged alone.
        information = np.diagonal(precision, axis1=1, axis2=2)
        pull = moments - (precision @ self.mean[:, :, None])[:, :, 0] + information * self.mean
        priors = self.expected * _widening(information * self.expected, pull**2 * self.expected)
        inverse = np.linalg.inv(precision + np.eye(priors.shape[1]) / priors[:, None])
        self.covariance = inverse.astype(np.float64, copy=False)
        self.mean = (self.covariance @ moments[:, :, None])[:, :, 0]
        self.is_solved = True


def _widening(information: FloatArray, squared_pull: FloatArray) -> FloatArray:
    """Rows x columns: the factors on the expected variances that the data call for.

    The arguments are in units of those variances. A column's factor over all rows has a heavy-tailed prior,
    since a site may differ far more than the training sites did, and is integrated out on a grid. Each row
    then has an EM step of its own, for the region that this site's software treats differently.
    """
    sample = slice(None, None, -(-len(information) // _ROWS_FOR_WIDENING))
    gain = _WIDENINGS[:, None, None] / (1 + _WIDENINGS[:, None, None] * information[sample])
    evidence = np.sum(np.log(gain / _WIDENINGS[:, None, None]) + gain * squared_pull[sample], axis=1) / 2
    # An inverse gamma, on a logarithmic grid.
    prior = -_SITE_FREEDOM / 2 * (np.log(_WIDENINGS) + 1 / _WIDENINGS)
    chances = softmax(evidence + prior[:, None], axis=0)
    typical = np.exp(np.log(_WIDENINGS) @ chances)
    variance = typical / (1 + typical * information)
    return (_REGION_FREEDOM * typical + variance**2 * squared_pull + variance) / (_REGION_FREEDOM + 1)
