import pytest

import neuroharm
from neuroharm.simulate import Cohort, Disease, simulate_study

VARIANTS = {
    "partial-pooling": ("partial-pooling", {}),
    "sequential": ("sequential", {}),
    "combat": ("combat", {}),
    "nonparametric": ("combat", {"parametric": False}),
    "no-bayes": ("combat", {"empirical_bayes": False}),
    "reference": ("combat", {"reference_site": "a"}),
    "smooth-age": ("combat", {"smooth_age": True}),
    "covbat": ("combat", {"covariance": True}),
    "gp": ("gp", {}),
}


@pytest.fixture(params=VARIANTS)
def harmonizer(request):
    name, options = VARIANTS[request.param]
    return neuroharm.create(name, **options)


@pytest.fixture(scope="session")
def study():
    """Three sites of 40 controls and 10 patients, 2 SD apart."""
    disease = Disease("patient", {"Hippocampus": -1.0})
    cohorts = [Cohort(site, n, group) for site in "abc" for n, group in ((40, None), (10, disease))]
    return simulate_study(cohorts, regions=12, site_shift=2.0)
