"""What the FreeSurfer version says about a site's offsets, before any of its controls are seen."""

import re
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from neuroharm.plugin import VERSION, BoolArray, Factor, FloatArray, IntArray, Study

UNKNOWN = -1
_STEPS = 50
# How many sites' worth of weight all the sites' variance has against that of one version's.
_PRIOR_SITES = 10.0


def major_versions(study: Study) -> Factor:
    """``7`` for 7.3.2 or for "7 or later"."""
    column = study.columns.get(VERSION, Factor.constant(None, len(study)))
    labels, codes = (
        (column.levels, column.codes)
        if isinstance(column, Factor)
        else np.unique(column, return_inverse=True)
    )
    majors = [found[0] if (found := re.search(r"(?<![\d.])\d(?!\d)", str(x))) else None for x in labels]
    names = tuple(sorted(filter(None, set(majors))))
    return Factor(np.array([names.index(x) if x else UNKNOWN for x in (*majors, None)])[codes], names)


@dataclass(frozen=True, eq=False)
class Versions:
    """The last column of each array is for a version that is not known."""

    names: tuple[str, ...]
    offsets: FloatArray
    """Regions x versions."""
    between: FloatArray
    """Regions x versions: the variance of a new site's offset about its version's."""
    of_sites: tuple[int, ...] = ()
    """The usual version of each adapted site's controls."""

    @classmethod
    def learnt(cls, offsets: FloatArray, errors: FloatArray, between: FloatArray, versions: Factor) -> Self:
        """A random-effects model of regions x studies of ``offsets``, with sampling variances ``errors``.

        It is fitted by EM. A version that few studies used gets a small offset and a wide variance.
        """
        members = np.eye(len(versions.present))[versions.codes_in(versions.present)]
        within, among = between / 2 + np.zeros(members.shape[1]), between / 2
        for _ in range(_STEPS):
            weights = 1 / (within @ members.T + errors)
            doubt = 1 / (weights @ members + 1 / among)
            means = (weights * offsets) @ members * doubt
            pull = (within @ members.T) * weights
            squares = pull**2 * ((offsets - means @ members.T) ** 2 + doubt @ members.T) + (1 - pull) * (
                within @ members.T
            )
            pooled = squares.mean(axis=1, keepdims=True)
            within = (squares @ members + _PRIOR_SITES * pooled) / (members.sum(axis=0) + _PRIOR_SITES)
            # Three versions say little of how versions differ, so the regions pool their evidence.
            own = np.mean(means**2 + doubt, axis=1, keepdims=True)
            among = (own + between * np.mean(own / between)) / 2
        return cls(versions.present, np.hstack([means, 0 * between]), np.hstack([within + doubt, between]))

    def with_site(self, controls: Study) -> Self:
        codes = major_versions(controls).codes_in(self.names)
        usual = int(np.bincount(codes + 1, minlength=1).argmax()) - 1
        return replace(self, of_sites=(*self.of_sites, usual))

    def of_scans(self, study: Study, sites: IntArray) -> IntArray:
        """A scan that does not state one has its site's. If its controls did not, the offsets hold it."""
        own, usual = major_versions(study).codes_in(self.names), np.array([*self.of_sites, UNKNOWN])[sites]
        is_adapted = sites < len(self.of_sites)
        return np.where(is_adapted & ((own == UNKNOWN) | (usual == UNKNOWN)), usual, own)

    def keep_sites(self, keep: BoolArray) -> Self:
        return replace(self, of_sites=tuple(compress(self.of_sites, keep)))

    def keep_regions(self, keep: BoolArray) -> Self:
        return replace(self, offsets=self.offsets[keep], between=self.between[keep])
