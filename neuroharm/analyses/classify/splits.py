"""The outer and inner folds. They are dealt once, and serve the observed data and every resample."""

from dataclasses import dataclass, replace

import numpy as np

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.statistics import SiteProofAuc
from neuroharm.plugin import BoolArray, Context, DesignError, IntArray
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.stats import deal_folds, shuffled_ranks


@dataclass(frozen=True, eq=False)
class Split:
    """Some of a design's people, each held out once."""

    rows: IntArray
    fold: IntArray
    """The fold of each of ``rows``, from 0."""
    stratum: IntArray
    """Scores are compared only within these: the folds, unless no fold holds both groups."""
    auc: SiteProofAuc
    inner: tuple["Split | None", ...] = ()
    """For each fold a split of its training people, or ``None`` where they are too few."""

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    def can_judge(self, design: StudyDesign) -> bool:
        labels = design.labels[self.rows]
        spread = (len(np.unique(self.fold[labels == label])) for label in (0, 1))
        return bool(self.auc.auc.compared.any()) and min(spread) > 1


def nested_split(design: StudyDesign, options: Options, context: Context) -> Split:
    rows = np.arange(len(design.study))
    if options.leave_one_site_out:
        _check_sites(design)
        fold = np.unique(design.study.site.codes, return_inverse=True)[1]
        stratum = np.zeros_like(fold) if design.separate_sites else fold
        outer = Split(rows, fold, stratum, SiteProofAuc.of(design, rows, stratum))
    else:
        _check_sizes(design, options.folds)
        outer = _dealt(design, rows, options.folds, context.rng("classification folds"))
    if not outer.can_judge(design):
        raise DesignError(
            f"Too few people with {design.names[0]} and {design.names[1]} can be compared free of site. "
            "Add people to the sites, or merge sites that are one scanner with --recode."
        )
    inner = []
    for index in range(outer.n_folds):
        rng, training = context.rng("inner folds", index), rows[outer.fold != index]
        if len(training) > options.inner_size:
            training = _thinned(design, training, options.inner_size, rng)
        split = _dealt(design, training, options.inner_folds, rng)
        inner.append(split if split.can_judge(design) else None)
    return replace(outer, inner=tuple(inner))


def _dealt(design: StudyDesign, rows: IntArray, n_folds: int, rng: np.random.Generator) -> Split:
    """Deal each cohort of each site in turn. A site's cohorts all start at the same fold.

    That way even a small site's patients are held out together with its controls, to be compared with them.
    """
    sites = np.unique(design.study.site.codes[rows], return_inverse=True)[1]

    def starts(sizes: IntArray) -> IntArray:
        first, next_fold = [], [0, 0]
        for cohorts in np.pad(sizes, (0, -len(sizes) % 3)).reshape(-1, 3):
            turn = int(design.separate_sites and cohorts[2] > 0)
            first.append(next_fold[turn])
            compared = cohorts if design.separate_sites else cohorts[1:]
            if np.count_nonzero(compared) > 1:
                next_fold[turn] += compared[compared > 0].min()
        return np.repeat(first, 3)

    fold = deal_folds(design.study.family[rows], 3 * sites + design.labels[rows] + 1, n_folds, rng, starts)
    fold = np.unique(fold, return_inverse=True)[1]
    return Split(rows, fold, fold, SiteProofAuc.of(design, rows, fold))


def _thinned(design: StudyDesign, rows: IntArray, size: int, rng: np.random.Generator) -> IntArray:
    """A random subset, with an equal allowance for each group, so that a rare one stays whole.

    It may take part of a family, since the inner folds are dealt afterwards.
    """
    _, rank, sizes = shuffled_ranks(rows, design.labels[rows] + 1, rng)
    return rows[rank < size // np.count_nonzero(sizes)]


def _check_sizes(design: StudyDesign, n_folds: int) -> None:
    def families(rows: BoolArray) -> int:
        return len(np.unique(design.study.family[rows]))

    sizes = {f"{name} has": families(design.labels == label) for label, name in enumerate(design.names)}
    if design.separate_sites:
        for label, name in enumerate(design.names):
            controls = (design.labels < 0) & (design.per_site(design.labels == label) > 0)
            sizes[f"The controls beside {name} are"] = families(controls)
    cohort = min(sizes, key=sizes.__getitem__)
    if (size := sizes[cohort]) < n_folds:
        fewer = f"use --set classify.folds={size}, or " if size >= 2 else ""
        usable = count(
            size, *(("family", "families") if design.has_relatives else ("usable person", "usable people"))
        )
        raise DesignError(
            f"{cohort} only {usable}, too few for {n_folds} folds. To classify, {fewer}add "
            "people, or merge groups with --recode."
        )


def _check_sites(design: StudyDesign) -> None:
    for label, name in enumerate(design.names):
        if len(design.study.site[design.labels == label].present) < 2:
            raise DesignError(
                f"Leaving one site out needs each group at two sites or more, and {name} is at one. "
                "Drop --set classify.leave_one_site_out to use ordinary folds."
            )
