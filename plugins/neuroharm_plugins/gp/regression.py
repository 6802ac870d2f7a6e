"""One regression while it is being fitted, with its prior variances learnt by empirical Bayes."""

import copy
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.gp.arrays import Array, on_device, on_device_of, to_numpy
from neuroharm_plugins.gp.basis import Features
from neuroharm_plugins.gp.mixed import SortedDesign, System
from neuroharm_plugins.gp.posterior import Posterior
from neuroharm_plugins.gp.scans import FEWEST_PEOPLE, SortedScans

Regions: TypeAlias = slice | IntArray

_FLAT = 1e10


class Hyperprior(NamedTuple):
    variance: float
    """Where the prior variance starts, and stays if the data say nothing."""
    strength: float
    """How many degrees of freedom the other regions lend to each."""


class Regression:
    """Holds regions x something arrays on the device. The sites are the last term."""

    def __init__(
        self,
        features: Features,
        scans: SortedScans,
        n_regions: int,
        device: str,
        term: Hyperprior,
        site: Hyperprior,
    ) -> None:
        self.design = SortedDesign(
            on_device(features.matrix[scans.order], device), scans.sites, scans.n_sites
        )
        terms = np.append(features.terms, features.terms[-1] + 1)
        self.membership = self.array(np.eye(terms[-1] + 1)[terms])
        self.default, self.strength = self.array(np.array([term] * terms[-1] + [site]).T)

        def zeros(width: int) -> Array:
            return self.array(np.zeros((n_regions, width)))

        self.coefficients, self.covariance = zeros(len(features.terms)), zeros(len(self.design.rows))
        self.offsets, self.offset_variances = zeros(scans.n_sites), zeros(scans.n_sites)
        self.squares, self.freedom = zeros(len(self.default)), zeros(len(self.default))
        self.variances, self.between = zeros(1) + self.default, zeros(1)

    def on_rows(self, rows: IntArray, scans: SortedScans) -> Self:
        """The same regression, sharing all that it learns, with only these scans in its design."""
        sample = copy.copy(self)
        sample.design = SortedDesign(self.design.matrix[self.array(rows)], scans.sites[rows], scans.n_sites)
        return sample

    def array(self, array: np.ndarray) -> Array:
        return on_device_of(self.design.matrix, array)

    def predict(self, block: Regions) -> Array:
        return self.design.predict(self.coefficients[block], self.offsets[block])

    def system(self, block: Regions, weights: Array, unit: Array = 1.0) -> System:
        """Prior variances are multiples of ``unit``, so that regions can share them."""
        priors = unit * self.variances[block] @ self.membership.T
        priors[:, 0] = _FLAT
        return System(self.design, weights, priors)

    def keep(
        self, block: Regions, system: System, coefficients: Array, offsets: Array, unit: Array = 1.0
    ) -> None:
        self.coefficients[block], self.covariance[block] = coefficients, system.covariance
        self.offsets[block], self.offset_variances[block] = offsets, system.offset_variances
        self.between[block] = system.priors[:, -1:]
        squares, freedom = system.evidence(coefficients, offsets)
        self.squares[block], self.freedom[block] = squares / unit @ self.membership, freedom @ self.membership

    def pool(self) -> None:
        """A Fellner-Schall update (Wood and Fasiolo 2017), shrunk towards what is typical of all regions."""
        self.variances[:] = (self.squares + self.strength * self.typical()) / (self.freedom + self.strength)

    def typical(self) -> Array:
        share = self.strength / (self.freedom + self.strength)
        return ((share * self.squares).sum(axis=0) + self.default) / ((share * self.freedom).sum(axis=0) + 1)

    def start_like(self, other: Self) -> None:
        """With the priors that are typical of another fit, in place of the defaults."""
        self.variances += other.typical() - self.default

    def posterior(self, scans: SortedScans, people: FloatArray) -> Posterior:
        coefficients, covariance, offsets, variances, between, means = map(
            to_numpy,
            (
                self.coefficients,
                self.covariance,
                self.offsets,
                self.offset_variances,
                self.between,
                self.design.site_means(self.array(scans.visits)),
            ),
        )
        # The offsets sum to zero, so the others would give away that of a site with one person.
        is_kept = people >= FEWEST_PEOPLE
        hidden = np.sum(offsets, axis=1, where=~is_kept) / is_kept.sum(axis=1).clip(min=1)
        coefficients[:, 0] -= hidden
        offsets = offsets + hidden[:, None]
        bare = Posterior.without_sites(coefficients, covariance, between[:, 0])
        return bare.with_sites(offsets, variances, between, means, people)
