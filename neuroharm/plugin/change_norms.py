"""Norms for change: how far controls' z move between visits. They serve any normative model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neuroharm.errors import DesignError
from neuroharm.plugin.abnormality import conditioning_groups
from neuroharm.plugin.repeats import (
    ALIASED,
    UNORDERED,
    count_people,
    in_time_order,
    is_scanner_aliased,
    repeated,
    steps_of,
    unordered,
)
from neuroharm.plugin.report.wording import count
from neuroharm.stats.change import ChangeProcess, Timeline
from neuroharm.stats.folds import deal_folds
from neuroharm.stats.tails import Tails
from neuroharm.stats.whole_brain import FEWEST_CONTROLS, WholeBrain
from neuroharm.study import BoolArray, FloatArray, IntArray, Study

_FOLDS, _FEWEST_TIMED = 5, 5
_MOST_FAMILIES = 1000
"""More would sharpen a region's SD of change by about 2% at most."""
# The variance, in z, of the error in a site's offset: where the norms know the site, and where they do not.
_KNOWN_SITE_ERROR, _UNSEEN_SITE_ERROR = 0.1, 0.5
_BEYOND_THE_CONTROLS = 2.0
"""An interval is extrapolated when it is this many times longer, or shorter, than theirs."""
_BAND_Z = 1.96
NO_REPEATS = "No control has a repeat scan."
KINDS = {
    "focal": "one region changed unlike the rest of the brain",
    "extreme": "some regions changed far more than expected",
    "scattered": "many regions changed out of step with the rest of the brain",
    "overall": "the regions changed together",
}


class ScoredScans(NamedTuple):
    """A study and its z, from any normative model."""

    study: Study
    z: FloatArray
    unseen_site: BoolArray

    def take(self, rows: BoolArray) -> "ScoredScans":
        return ScoredScans(self.study.take(rows), self.z[rows], self.unseen_site[rows])

    @property
    def has_z(self) -> BoolArray:
        return np.asarray(~np.isnan(self.z).all(axis=1))

    @property
    def controls(self) -> BoolArray:
        """The scans that can be learnt from."""
        return self.study.is_control & ~self.unseen_site & self.has_z

    @property
    def repeats(self) -> BoolArray:
        """The scans of the people who have a z at two visits or more, in a known order."""
        rows = repeated(self.study, self.has_z)
        return rows & ~unordered(self.study, rows)


class Change(NamedTuple):
    """Each scan against the person's earlier ones. A first scan has NaN."""

    z: FloatArray
    """Scans x regions: the region's z given its own earlier values."""
    conditional: FloatArray
    """The same, given also the change in the other regions."""
    low: FloatArray
    high: FloatArray
    """The normative z between which 95% of controls with those earlier scans would lie."""
    p_value: FloatArray
    """One for the whole brain."""
    kind: np.ndarray
    """Which of ``KINDS`` decides it."""
    extrapolated: BoolArray
    """The time since the scan before lies far outside the controls' intervals."""

    @classmethod
    def empty(cls, n_scans: int, n_regions: int) -> "Change":
        cells = np.full((4, n_scans, n_regions), np.nan)
        return cls._make(
            [*cells, np.full(n_scans, np.nan), np.full(n_scans, None), np.zeros(n_scans, dtype=bool)]
        )

    def put(self, rows: BoolArray, part: "Change") -> None:
        for whole, own in zip(self, part, strict=True):
            whole[rows] = own

    def take(self, rows: BoolArray | IntArray) -> "Change":
        return Change._make(cells[rows] for cells in self)


def why_not_learnable(study: Study, controls: BoolArray) -> str | None:
    """The reason, if there is one, why these scans of controls cannot give norms for change."""
    if not (rows := repeated(study, controls)).any():
        return NO_REPEATS
    usable = rows & ~unordered(study, rows)
    if 2 * count_people(study, usable) < count_people(study, rows):
        return UNORDERED
    if (families := len(np.unique(study.family[usable]))) < FEWEST_CONTROLS:
        unrelated = "unrelated " * (families < count_people(study, usable))
        have = count(families, f"{unrelated}control has", f"{unrelated}controls have")
        return f"Only {have} a repeat scan, and it takes {FEWEST_CONTROLS}."
    return ALIASED if is_scanner_aliased(study, usable) else None


@dataclass(frozen=True, eq=False)
class ChangeNorms:
    """What one sample of controls with repeat scans taught."""

    regions: tuple[str, ...]
    site_errors: Mapping[str, float]
    """For each site with controls. Their order gives the process its site numbers."""
    sites: tuple[str, ...]
    """The sites of the repeat scans."""
    people: int
    intervals: tuple[float, float] | None
    """The range of years that they speak for. ``None`` means that visits were counted instead."""
    process: ChangeProcess
    tails: Tails
    whole_brain: WholeBrain

    @classmethod
    def learn(cls, scans: ScoredScans) -> Self:
        """From controls that :func:`why_not_learnable` accepts, or from all but a fold of them.

        The tails and the whole-brain scores are set on controls whom the process has not seen.
        """
        study, controls = scans.study, scans.controls
        learners = repeated(study, controls & scans.repeats)
        families = np.unique(study.family[learners])
        learners &= np.isin(study.family, families[:: -(-len(families) // _MOST_FAMILIES)])
        at_site = study.site[study.first_scans(controls, per_site=True)]
        counts = zip(at_site.levels, at_site.counts.tolist(), strict=True)
        errors, intervals = {site: 1 / (n + 1) for site, n in counts if n}, _intervals(study, learners)

        rows, timeline = _timeline(scans, learners, errors, intervals is not None)
        z, fold = scans.z[rows], deal_folds(study.family[rows], timeline.site, _FOLDS, None)
        raw = np.empty(z.shape)
        for own in (fold == index for index in range(_FOLDS)):
            mean, sd = ChangeProcess.fit(z[~own], timeline.take(~own)).forecast(z[own], timeline.take(own))
            raw[own] = (z[own] - mean) / sd
        is_scored = ~np.isnan(raw).all(axis=1)
        if len(np.unique(fold[is_scored])) < _FOLDS:
            raise DesignError("Too few controls have the same regions at two visits.")
        tails, raw, fold = Tails.of(raw), raw[is_scored], fold[is_scored]
        groups = conditioning_groups(study.regions)
        whole_brain, _ = WholeBrain.fit(tails.z(raw), np.ones(len(raw), dtype=bool), fold, groups)
        sites, people = study.site[learners].present, count_people(study, learners)
        process = ChangeProcess.fit(z, timeline)
        return cls(study.region_names, errors, sites, people, intervals, process, tails, whole_brain)

    def score(self, scans: ScoredScans) -> Change:
        """Of people whom these norms have not seen. Regions are matched by name."""
        study, repeats, change = scans.study, scans.repeats, Change.empty(*scans.z.shape)
        rows, timeline = _timeline(scans, repeats, self.site_errors, self.intervals is not None)
        z = _by_name(scans.z[rows], study.region_names, self.regions)
        mean, sd = self.process.forecast(z, timeline)
        is_scored = ~np.isnan(z + mean).all(axis=1)
        rows, z, mean, sd = rows[is_scored], z[is_scored], mean[is_scored], sd[is_scored]
        scores, reach = self.tails.z((z - mean) / sd), self.tails.score_at(_BAND_Z) * sd
        judged = self.whole_brain.scores(scores)
        for cells, own in zip(change, (scores, judged.conditional, mean - reach, mean + reach), strict=False):
            cells[rows] = _by_name(own, self.regions, study.region_names)
        change.p_value[rows], change.kind[rows] = judged.p_value, judged.kind
        if self.intervals:
            steps, (shortest, longest) = steps_of(study, repeats), self.intervals
            change.extrapolated[steps.later] = (steps.years < shortest) | (steps.years > longest)
        return change

    def to_state(self) -> dict[str, Any]:
        parts = {"process": vars(self.process), "tails": self.tails._asdict()}
        return vars(self) | parts | {"whole_brain": self.whole_brain.to_state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        parts = {"process": ChangeProcess(**state["process"]), "tails": Tails(**state["tails"])}
        return cls(**{**state, **parts, "whole_brain": WholeBrain.from_state(state["whole_brain"])})


def _intervals(study: Study, learners: BoolArray) -> tuple[float, float] | None:
    steps = steps_of(study, learners)
    is_timed = ~np.isnan(steps.years)
    if count_people(study, steps.later[is_timed]) < _FEWEST_TIMED:
        return None
    # An age that did not change was a short interval. Rounding leaves no one's own interval in a model file.
    years = np.nan_to_num(steps.years)
    followed = np.bincount(study.person[steps.later], years)
    shortest = np.quantile(years, 0.02) / _BEYOND_THE_CONTROLS
    longest = np.quantile(followed[followed > 0], 0.98) * _BEYOND_THE_CONTROLS if followed.any() else 0.0
    return float(np.floor(10 * shortest) / 10), float(np.ceil(longest))


def _timeline(
    scans: ScoredScans, chosen: BoolArray, site_errors: Mapping[str, float], is_timed: bool
) -> tuple[IntArray, Timeline]:
    study, steps = scans.study, steps_of(scans.study, chosen)
    clocks, is_known = np.zeros((len(study), 2)), ~np.isnan(steps.years) & is_timed
    visits = study.visit[steps.later] - study.visit[steps.earlier]
    clocks[steps.later] = np.column_stack([np.where(is_known, steps.years, 0.0), visits * ~is_known])
    rows = in_time_order(study, chosen)
    years, untimed = pd.DataFrame(clocks[rows]).groupby(study.person[rows]).cumsum().to_numpy().T
    site = study.site[rows].codes_in(list(site_errors))
    error = np.array([*site_errors.values(), _KNOWN_SITE_ERROR])[site]
    error[scans.unseen_site[rows]] = _UNSEEN_SITE_ERROR
    site = np.where(site < 0, len(site_errors) + study.site.codes[rows], site)
    return rows, Timeline(study.person[rows], years, untimed, site, error)


def _by_name(cells: FloatArray, names: Sequence[str], wanted: Sequence[str]) -> FloatArray:
    return cells if names == wanted else pd.DataFrame(cells, columns=names).reindex(columns=wanted).to_numpy()
