"""What a normative model knows of whole brains: how its controls' z vary together, and at which sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from neuroharm.errors import DesignError
from neuroharm.regions.region import Region
from neuroharm.stats.arrays import ratio, row_blocks
from neuroharm.stats.covariance import has_any
from neuroharm.stats.folds import deal_folds, strata_of
from neuroharm.stats.whole_brain import FEWEST_CONTROLS, KINDS, Scales, Scores, WholeBrain
from neuroharm.study import BoolArray, Factor, FloatArray, IntArray, Study

FOLDS = 10
_FLUID = ("Ventricle", "Inf-Lat-Vent", "CSF")
COLUMNS = {
    "p_value": "The share of healthy people whose whole brain is as unusual. It is empty at an unseen site.",
    "kind": f"What is most unusual. {'; '.join(f'{kind}: {text}' for kind, text in KINDS.items())}.",
    **{f"p_{kind}": f"The p-value of one test alone: that {text}." for kind, text in KINDS.items()},
    "n_regions": "Regions with a conditional z.",
    "oddest_region": "The region with the largest conditional |z|.",
    "oddest_z": "Its conditional z.",
    "mean_z": "The scan's mean z.",
    "unseen_site": "The model had too few controls of this site, so the scores include the scanner's effect.",
}


@dataclass(frozen=True, eq=False)
class BrainNorms:
    whole: WholeBrain
    adapted: Mapping[str, Scales] = field(default_factory=dict)
    """The scales of each site that the model was adapted to."""

    @classmethod
    def fit(
        cls, study: Study, z: FloatArray, learners: BoolArray, fold: IntArray | None = None
    ) -> tuple[Self, Scores]:
        """From the held-out ``z`` of the controls ``learners``. The scores are held out too, for all rows."""
        groups = conditioning_groups(study.regions)
        learners = study.first_scans(learners & has_any(z, groups >= 0))
        fold = folds_of(study, learners) if fold is None else fold
        require_enough(study, learners, fold)
        whole, scores = WholeBrain.fit(
            z, learners, fold, groups, paired_sides(study.regions), atrophy_signs(study.regions)
        )
        return cls(whole), scores

    def with_fallback(self, other: "BrainNorms") -> Self:
        """``other`` was fitted to z that do not allow for head size, and will serve scans that lack one."""
        return replace(self, whole=replace(self.whole, fallback=other.whole.covariance))

    def with_sites(
        self, study: Study, z: FloatArray, learners: BoolArray, falls_back: BoolArray
    ) -> tuple[Self, Scores]:
        """:meth:`fit` for the new sites of the controls ``learners``."""
        scores, adapted = self.scores(study.site, z, falls_back), dict(self.adapted)
        learners = study.first_scans(learners & ~np.isnan(scores.p_value), per_site=True)
        for site in study.site[learners].present:
            rows = study.site.is_in(site)
            # The scales of one person would be that person's own.
            if learners[rows].sum() > 1:
                adapted[site], own = self.whole.at_site(z[rows], learners[rows], falls_back[rows])
                _put(scores, rows, own)
        return replace(self, adapted=adapted), scores

    def scores(self, site: Factor, z: FloatArray, falls_back: BoolArray) -> Scores:
        codes, scales = site.codes_in(list(self.adapted)), [*self.adapted.values(), None]
        if len(np.unique(codes)) == 1:
            return self.whole.scores(z, scales[codes[0]], falls_back)
        scores = Scores(np.empty(z.shape), np.empty((len(z), len(KINDS))), np.empty(len(z)))
        for code in np.unique(codes):
            rows = codes == code
            _put(scores, rows, self.whole.scores(z[rows], scales[code], falls_back[rows]))
        return scores

    def without_sites(self, sites: Sequence[str]) -> Self:
        return replace(self, adapted={site: own for site, own in self.adapted.items() if site not in sites})

    def keep_regions(self, keep: BoolArray) -> Self:
        adapted = {site: self.whole.kept_scales(scales, keep) for site, scales in self.adapted.items()}
        return replace(self, whole=self.whole.keep_regions(keep), adapted=adapted)

    def to_state(self) -> dict[str, Any]:
        adapted = {site: scales._asdict() for site, scales in self.adapted.items()}
        return {"whole": self.whole.to_state(), "adapted": adapted}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        adapted = {site: Scales(**scales) for site, scales in state["adapted"].items()}
        return cls(WholeBrain.from_state(state["whole"]), adapted)


def require_enough(study: Study, learners: BoolArray, fold: IntArray | None = None) -> None:
    units = study.family if fold is None else fold
    if study.first_scans(learners).sum() < FEWEST_CONTROLS or not np.ptp(units[learners]):
        raise DesignError(f"They need at least {FEWEST_CONTROLS} controls, from more than one family.")


def folds_of(study: Study, learners: BoolArray, most: int = FOLDS) -> IntArray:
    """Families dealt in the order of their ids, so that a model needs no seed for its whole-brain scores."""
    return deal_folds(study.family, strata_of((~learners).astype(np.intp), study.site.codes), most, None)


def abnormality_frame(
    scores: Scores, z: FloatArray, regions: Sequence[str], unseen: BoolArray
) -> pd.DataFrame:
    """The ``COLUMNS``. At an ``unseen`` site no one knows what chance would give."""
    scores = scores._replace(
        p_values=np.where(unseen[:, None], np.nan, scores.p_values),
        p_value=np.where(unseen, np.nan, scores.p_value),
    )
    (count, oddest), mean = np.empty((2, len(z)), dtype=np.intp), np.empty(len(z))
    for rows in row_blocks(z):
        size = np.fmax(np.abs(scores.conditional[rows]), -1.0)
        count[rows], oddest[rows] = np.count_nonzero(size >= 0, axis=1), size.argmax(axis=1)
        present = ~np.isnan(z[rows])
        mean[rows] = ratio(np.sum(z[rows], axis=1, where=present), np.count_nonzero(present, axis=1))
    columns = (
        scores.p_value,
        scores.kind,
        *scores.p_values.T,
        count,
        [regions[region] if n else None for region, n in zip(oddest, count, strict=True)],
        scores.conditional[np.arange(len(z)), oddest],
        mean,
        unseen,
    )
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def conditioning_groups(regions: Sequence[Region]) -> IntArray:
    """A region is judged against others of its own measure, and a total against none.

    Volume is nearly thickness times area, and a total is the sum of its parts. Given those, real loss would
    look ordinary.
    """
    is_total = np.array([region.is_total for region in regions])
    kept, groups = ~is_total | is_total.all(), np.full(len(regions), -1)
    groups[kept] = np.unique(np.array([r.measure or "" for r in regions])[kept], return_inverse=True)[1]
    return groups


def paired_sides(regions: Sequence[Region]) -> IntArray:
    """Pairs x 2. Loss on both sides is common, and each side's conditional z misses it."""
    sides: dict[object, dict[str, int]] = {}
    for index, region in enumerate(regions):
        if region.hemisphere and not region.is_total:
            sides.setdefault((region.structure, region.measure, region.atlas), {})[region.hemisphere] = index
    return np.array(
        [list(both.values()) for both in sides.values() if len(both) == 2], dtype=np.intp
    ).reshape(-1, 2)


def atrophy_signs(regions: Sequence[Region]) -> FloatArray:
    """Fluid spaces grow as tissue is lost, and in a plain mean of z would cancel much of that loss."""
    return np.array([-1.0 if region.structure.endswith(_FLUID) else 1.0 for region in regions])


def _put(scores: Scores, rows: BoolArray, new: Scores) -> None:
    for whole, part in zip(scores, new, strict=True):
        whole[rows] = part
