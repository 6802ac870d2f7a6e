"""Studies whose truth is known, made by relabelling rows of a pool of real or simulated people."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

import neuroharm
from neuroharm.analyses.classify import Options
from neuroharm.analyses.classify.methods import chosen_method
from neuroharm.analyses.classify.null import null_aucs, verdict
from neuroharm.analyses.classify.validation import Validation
from neuroharm.execution import Context

PAPER_SIZES = ({"control": 21, "A": 15}, {"control": 18, "B": 20})
ONE_DISEASE = ({"control": 21, "A": 15}, {"control": 18, "A": 20})


def draw(pool, rng, sizes, by=None):
    """Random people of random sites. They are labelled at random, or patients tend to be higher in ``by``."""
    largest = max(sum(cohorts.values()) for cohorts in sizes)
    sites = rng.choice(np.flatnonzero(pool.site.counts >= largest), len(sizes), replace=False)
    rows, labels = [], []
    for site, cohorts in zip(sites, sizes, strict=True):
        people = rng.choice(np.flatnonzero(pool.site.codes == site), sum(cohorts.values()), replace=False)
        if by is not None:
            people = people[np.argsort(rankdata(by[people]) / len(people) + rng.normal(0, 0.25, len(people)))]
        rows += list(people)
        labels += [name for name, size in cohorts.items() for _ in range(size)]
    return relabelled(pool, np.array(rows), labels)


def relabelled(pool, rows, labels):
    return replace(pool.take(rows).with_groups(labels), history=type(pool.history)())


def within_site(study):
    means = np.array(
        [np.nanmean(study.values[study.site.is_in(site)], axis=0) for site in study.site.present]
    )
    return study.values - means[study.site.codes_in(study.site.present)]


def plant(study, rng, groups, size=1.5):
    """Shift three random groups of regions by ``size`` within-site SDs. Also returns which regions."""
    pairs = study.region_groups.codes
    signs = np.zeros(pairs.max() + 1)
    signs[rng.choice(len(signs), 3, replace=False)] = rng.choice([-1, 1], 3)
    shift = size * signs[pairs] * np.nanstd(within_site(study), axis=0)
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


def older_and_noisier(pool, rng, sizes=ONE_DISEASE):
    return noisier(draw(pool, rng, sizes, pool.numbers("age")))


def older_and_noisier_diseases(pool, rng):
    return older_and_noisier(pool, rng, PAPER_SIZES)


def older_at_four_sites(pool, rng, diseases="AAAA"):
    return older_and_noisier(pool, rng, [{"control": 16, disease: 16} for disease in diseases])


def older_at_every_site(pool, rng, share=0.6, diseases="A"):
    """A large study: that share of the pool, half of it patients. Each site has one of ``diseases``."""
    rows = np.flatnonzero(rng.random(len(pool)) < share)
    site = pool.site.codes[rows]
    seniority = pd.Series(pool.numbers("age")[rows]).groupby(site).rank(pct=True).to_numpy()
    disease = rng.permutation(np.resize(list(diseases), site.max() + 1))[site]
    is_ill = seniority + rng.normal(0, 0.25, len(rows)) > 0.5
    return noisier(relabelled(pool, rows, np.where(is_ill, disease, "control").tolist()))


def mostly_male(pool, rng):
    """86% of the patients are men, and 28% of the controls."""
    sexes = pool.factor("sex").is_in("M"), pool.factor("sex").is_in("F")
    sites = rng.choice(np.flatnonzero(np.minimum(*(pool.site[sex].counts for sex in sexes)) >= 22), 2, False)
    rows, labels = [], []
    for site, cohorts in zip(sites, ONE_DISEASE, strict=True):
        men, women = (list(rng.permutation(np.flatnonzero(sex & (pool.site.codes == site)))) for sex in sexes)
        for (name, size), share in zip(cohorts.items(), (0.28, 0.86), strict=True):
            rows += [(men if place < round(share * size) else women).pop() for place in range(size)]
            labels += [name] * size
    return relabelled(pool, np.array(rows), labels)


def smaller_heads(pool, rng, sizes=ONE_DISEASE):
    return draw(pool, rng, sizes, -pool.numbers("eTIV"))


def smaller_heads_and_noisier_diseases(pool, rng):
    """The noisier site's effect of head size is doubled too, so no slope suits both sites."""
    return noisier(smaller_heads(pool, rng, PAPER_SIZES))


def worse_scans(pool, rng):
    return draw(pool, rng, ONE_DISEASE, -pool.numbers("euler"))


def twins(pool, rng, n_families=36):
    """Families of two or more, each of which is labelled as a whole."""
    sizes = np.bincount(pool.family, pool.is_first_scan)
    families = rng.choice(np.flatnonzero(sizes > 1), n_families, replace=False)
    rows = np.flatnonzero(pool.is_first_scan & np.isin(pool.family, families))
    return relabelled(
        pool, rows, np.where(np.isin(pool.family[rows], families[::2]), "A", "control").tolist()
    )


def validation_of(study, seed=0, **options):
    return Validation.planned(study, None, Options(**options), Context(seed))


def method_of(validation, harmonizer="sequential", classifier=None):
    return chosen_method(
        validation, neuroharm.create(harmonizer), classifier and neuroharm.create(classifier)
    )[0]


def cross_validated(validation, harmonizer):
    return validation.run(method_of(validation, harmonizer), validation.design.study.values)


def headline(study, seed, harmonizer="sequential", classifier=None, resamples=19, **options):
    """The first row of a classification and whether it is claimed, without the time that the others take."""
    plain = validation_of(study, seed, **options)
    method = method_of(plain, harmonizer, classifier)

    def row(validation):
        auc = validation.split.auc(validation.run(method, plain.design.study.values).scores[None])[0]
        return {"auc": auc, "p_value": np.nan} | verdict(
            auc, null_aucs(validation, method, Context(seed, resamples), auc)
        )

    adjusted = plain.given_quality()
    first = row(adjusted or plain)
    return first | {"claimed": first["p_value"] <= 0.05 and (not adjusted or row(plain)["p_value"] <= 0.05)}
