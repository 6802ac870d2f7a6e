"""Studies whose truth is known, made by relabelling rows of a pool of real or simulated people."""

from dataclasses import replace

import numpy as np

import neuroharm
from neuroharm.analyses.classify import Options
from neuroharm.analyses.classify.design import design_of
from neuroharm.analyses.classify.methods import chosen_method
from neuroharm.analyses.classify.null import null_aucs, verdict
from neuroharm.analyses.classify.splits import nested_split
from neuroharm.analyses.classify.validation import Validation
from neuroharm.execution import Context

PAPER_SIZES = ({"control": 21, "A": 15}, {"control": 18, "B": 20})


def draw(pool, rng, sizes, older=False):
    """Random people of random sites, labelled at random, or with ``older`` patients more often the old."""
    largest = max(sum(cohorts.values()) for cohorts in sizes)
    sites = rng.choice(np.flatnonzero(pool.site.counts >= largest), len(sizes), replace=False)
    rows, labels = [], []
    for site, cohorts in zip(sites, sizes, strict=True):
        people = rng.choice(np.flatnonzero(pool.site.codes == site), sum(cohorts.values()), replace=False)
        if older:
            rank = pool.numbers("age")[people].argsort().argsort() / len(people)
            people = people[np.argsort(rank + rng.normal(0, 0.25, len(people)))]
        rows += list(people)
        labels += [name for name, size in cohorts.items() for _ in range(size)]
    return replace(pool.take(np.array(rows)).with_groups(labels), history=type(pool.history)())


def within_site(study):
    means = np.array(
        [np.nanmean(study.values[study.site.is_in(site)], axis=0) for site in study.site.present]
    )
    return study.values - means[study.site.codes_in(study.site.present)]


def plant(study, rng, groups):
    """Shift three random groups of regions by 1.5 within-site SDs. Returns the study, and which regions."""
    pairs = study.region_groups.codes
    signs = np.zeros(pairs.max() + 1)
    signs[rng.choice(len(signs), 3, replace=False)] = rng.choice([-1, 1], 3)
    shift = 1.5 * signs[pairs] * np.nanstd(within_site(study), axis=0)
    return study.with_values(study.values + np.outer(study.group.is_in(*groups), shift)), shift != 0


def noisier(study):
    """The first row's site, twice as noisy."""
    return study.with_values(
        study.values + within_site(study) * (study.site.codes == study.site.codes[0])[:, None]
    )


def same_disease(pool, rng):
    return plant(draw(pool, rng, PAPER_SIZES), rng, ("A", "B"))[0]


def unequal_prevalence(pool, rng):
    return draw(pool, rng, ({"control": 40, "A": 10}, {"control": 10, "A": 40}))


def older_and_noisier(pool, rng):
    return noisier(draw(pool, rng, ({"control": 21, "A": 15}, {"control": 18, "A": 20}), older=True))


def older_and_noisier_diseases(pool, rng):
    return noisier(draw(pool, rng, PAPER_SIZES, older=True))


def validation_of(study, seed=0):
    design = design_of(study, None)
    return Validation.of(design, nested_split(design, Options(), Context(seed)))


def cross_validated(validation, harmonizer):
    method, _ = chosen_method(validation, neuroharm.create(harmonizer), None)
    return validation.run(method, validation.design.study.values)


def headline(study, seed, harmonizer="sequential", resamples=19):
    """The first row of a default classification, without the time that the other rows take."""
    validation = validation_of(study, seed)
    method, _ = chosen_method(validation, neuroharm.create(harmonizer), None)
    auc = validation.split.auc(cross_validated(validation, harmonizer).scores[None])[0]
    return {"auc": auc, **verdict(auc, null_aucs(validation, method, Context(seed, resamples)))}
