"""How often a classification finds a difference that is not there, in real rows and simulated people.

Usage: study_classification_null.py [--studies N] [--resamples B] [NAME ...]. The whole takes an hour.
With no resamples it gives only the mean AUC and the regional discoveries, twenty times as fast.
"""

import argparse
import sys
from contextlib import suppress
from functools import cache, partial

import harness
import numpy as np
import pandas as pd

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from neuroharm.analyses.compare.contrasts import pairs_of
from neuroharm.analyses.compare.differences import differences
from neuroharm.analyses.compare.testing import Tester
from neuroharm.execution import Context
from neuroharm.plugin import DesignError
from neuroharm.plugin.linear import measure_families
from neuroharm.study.usability import usable
from tests.classification import ageing, designs

ABIDE, FCON, QTIM, VOLUMES = (f"tidy/{name}.tsv" for name in ("abide1", "fcon1000", "qtim", "autism_adhd"))
FCON_WITH_HOLES = "studies/fcon1000/fcon1000.csv"
BY_SITE = {"leave_one_site_out": True}
# Name: the rows, the design, the number of studies, and what differs from the default settings.
NULLS = {
    "older": (ABIDE, designs.older_and_noisier, 400, {}),
    "sex": (FCON, designs.mostly_male, 400, {}),
    "heads": (VOLUMES, designs.smaller_heads, 400, {}),
    "worse-scans": (FCON_WITH_HOLES, designs.worse_scans, 400, {}),
    "twins": (QTIM, designs.twins, 400, {}),
    "same-disease": (ABIDE, designs.same_disease, 400, {}),
    "prevalence": (ABIDE, designs.unequal_prevalence, 400, {}),
    "older-two-diseases": (ABIDE, designs.older_and_noisier_diseases, 400, {}),
    "older-middling": (ABIDE, partial(designs.older_at_every_site, share=0.28), 400, {}),
    "older-large": (ABIDE, designs.older_at_every_site, 400, {}),
    "older-large-two-diseases": (
        ABIDE,
        partial(designs.older_at_every_site, share=1, diseases="AB"),
        100,
        {},
    ),
    "older-combat": (ABIDE, designs.older_and_noisier, 100, {"harmonizer": "combat"}),
    "older-logistic": (ABIDE, designs.older_and_noisier, 100, {"classifier": "logistic"}),
    "older-svm": (ABIDE, designs.older_and_noisier, 100, {"classifier": "svm"}),
    "older-gp": (ABIDE, designs.older_and_noisier, 100, {"harmonizer": "gp"}),
    "older-joint": (ABIDE, designs.older_and_noisier, 100, {"harmonizer": "joint"}),
    "same-disease-joint": (ABIDE, designs.same_disease, 400, {"harmonizer": "joint"}),
    "older-two-diseases-combat": (ABIDE, designs.older_and_noisier_diseases, 100, {"harmonizer": "combat"}),
    "older-by-site": (ABIDE, designs.older_at_four_sites, 100, BY_SITE),
    "older-two-diseases-by-site": (
        ABIDE,
        partial(designs.older_at_four_sites, diseases="AABB"),
        100,
        BY_SITE,
    ),
    "heads-two-diseases": (VOLUMES, designs.smaller_heads_and_noisier_diseases, 100, {}),
}
# Studies from one pool share its chance patterns. Simulated ones share nothing.
NULLS |= {
    f"{effect}-{n}": (None, partial(ageing.older_patients, n=n, effect=effect), studies, {})
    for n, studies in ((600, 400), (4000, 200))
    for effect in ageing.EFFECTS
}


@cache
def pool_of(table):
    return usable(neuroharm.load(harness.data_folder() / table))


def discoveries(study):
    """For each measure, whether pattern.tsv would have a region with q <= 0.05."""
    pair, tester = next(pairs_of(study, None)), Tester(np.zeros(len(study), dtype=bool), curved=True)
    q = differences(study, pair, tester).q_value
    return np.bincount(measure_families(study.regions), q <= 0.05) > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--studies", type=int)
    parser.add_argument("--resamples", type=int, default=19)
    asked = parser.parse_args()
    print(
        "Targets: AUC 0.47 to 0.53, cover 90%, findings and discoveries 7.5%; in 100 studies ±0.05 and 10%."
    )
    for name in asked.names or NULLS:
        table, make, studies, settings = NULLS[name]
        rows, found = [], []
        for seed in range(asked.studies or studies):
            rng = Context().rng(name, seed)
            study = make(pool_of(table), rng) if table else make(rng)
            # A study that is refused, as when nearly all its controls are of one sex, is not counted.
            with suppress(DesignError):
                rows.append(designs.headline(study, seed, resamples=asked.resamples, **settings))
                found += [] if settings else [discoveries(study)]
        rows = pd.DataFrame(rows)
        figures = [f"{len(rows)} studies", f"mean AUC {rows.auc.mean():.3f} (SE {rows.auc.sem():.3f})"]
        if asked.resamples:
            figures += [
                f"reruns {rows.null_mean_auc.mean():.3f}",
                f"interval covers 0.5 in {((rows.ci_low <= 0.5) & (rows.ci_high >= 0.5)).mean():.1%}",
                f"p <= 0.05 in {(rows.p_value <= 0.05).mean():.1%}",
                f"claimed in {rows.claimed.mean():.1%}",
            ]
        if found:
            figures.append(f"a discovery in {np.mean(found, axis=0).max():.1%} (the worst measure)")
        print(f"{name}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
