"""The comparison against a statsmodels loop over regions and sites, on ABIDE and a simulated study."""

import harness

# isort: split
import time
import warnings

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.meta_analysis import combine_effects

import neuroharm
from neuroharm.plugin import Inputs
from neuroharm.simulate import Cohort, Disease, simulate_study

SAMPLED_REGIONS = 20


def by_formula(people, region, terms):
    return smf.ols(f"Q('{region}') ~ ill + {terms}", people).fit()


def by_arrays(people, region, terms):
    """The fastest way to call statsmodels: a design made beforehand."""
    return sm.OLS(people.attrs[region], people.attrs["design"], missing="drop").fit()


def loop(study, fit):
    """Seconds for a plain model of all sites, one of each site, and their pooling, for every region."""
    frame = study.to_frame().assign(ill=1.0 * ~study.is_control)
    regions = study.region_names[:SAMPLED_REGIONS]
    samples = [frame, *(people for _, people in frame.groupby("site"))]
    if fit is by_arrays:
        samples = [Prepared(people, regions) for people in samples]
    start = time.perf_counter()
    for region in regions:
        fit(samples[0], region, "age + sex + site").get_robustcov_results("HC3")
        fits = [fit(people, region, "age + sex") for people in samples[1:]]
        t = np.array([np.asarray(own.tvalues)[-1] for own in fits])
        combine_effects(t / 5, np.full(len(t), 0.04))
    return (time.perf_counter() - start) * len(study.regions) / len(regions)


class Prepared:
    def __init__(self, people, regions):
        sites = [people["site"] == site for site in people["site"].unique()]
        design = np.column_stack([*sites, people["age"], people["sex"] == "M", people["ill"]]).astype(float)
        self.attrs = {"design": design, **{region: people[region].to_numpy() for region in regions}}


def cases():
    label = f"statsmodels' formulas, from {SAMPLED_REGIONS} regions"
    return [("compare", label, lambda frame: loop(neuroharm.load(frame), by_formula))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    codes = {"group": {1: "autism", 2: "control"}, "sex": {1: "M", 2: "F"}}
    cohorts = [Cohort(f"site{n}", 100, who) for n in range(40) for who in (None, Disease("ill", {}))]
    studies = {
        "abide1": neuroharm.load(harness.data_folder() / "tidy/abide1.tsv"),
        "ABIDE, all measures": neuroharm.load(
            harness.data_folder() / "studies/abide1", recode=codes, measure="all"
        ),
        "simulated": simulate_study(cohorts, regions=100),
    }
    for name, study in studies.items():
        inputs = Inputs(study)
        ours, _ = harness.best_time(lambda inputs=inputs: neuroharm.create("compare").run(inputs), 5)
        formula, arrays = loop(study, by_formula), loop(study, by_arrays)
        print(
            f"{name}, {len(study)} x {len(study.regions)}: {ours:.3f} s; the loop by formula {formula:.1f} s "
            f"({formula / ours:.0f} times), on ready arrays {arrays:.2f} s ({arrays / ours:.0f} times)"
        )
