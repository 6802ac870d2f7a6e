"""Values, z and centiles, for the built-in models and for one that only standardizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import neuroharm
from neuroharm.errors import DesignError, NeuroharmWarning, UsageError
from neuroharm.plugin import NormativeModel
from neuroharm.simulate import Cohort, simulate_frame, simulate_study

STUDY = simulate_study([Cohort("a", 60), Cohort("b", 40)], regions=5)


@pytest.fixture(params=["gp", "gp-exact", "minimal"])
def model(request, log_normal):
    options = {"steps": 3} if request.param == "gp-exact" else {}
    return (log_normal if request.param == "minimal" else neuroharm.create(request.param, **options)).fit(
        STUDY
    )


def test_conversions_go_both_ways(model):
    assert_allclose(model.values_at(STUDY, model.zscores(STUDY).iloc[:, ::-1]), STUDY.values, rtol=1e-8)
    assert_allclose(model.values_at_centile(STUDY, model.centiles(STUDY)), STUDY.values, rtol=1e-6)
    assert_allclose(
        model.centiles(STUDY.with_values(model.values_at(STUDY, 1.96).to_numpy())), 97.5, atol=0.001
    )


def test_the_slope_is_that_of_z(model):
    assert_allclose(model.slope(STUDY), NormativeModel.slope(model, STUDY), rtol=1e-3)


def test_the_numerical_defaults_match_the_log_normal(log_normal):
    model = log_normal.fit(STUDY)
    truth = stats.lognorm(model.sd_, scale=np.exp(model.mean_))
    assert_allclose(model.log_density(STUDY), truth.logpdf(STUDY.values), atol=1e-3)
    assert_allclose(model.values_at_centile(STUDY, 0.1).iloc[0], truth.ppf(0.001), rtol=1e-8)


def test_curves_pass_through_the_scans_own_centile(model):
    scan = STUDY.take(np.array([70]))
    centile, age = model.centiles(scan).iloc[0, 2], scan.numbers("age")[0]
    curves = model.centile_curves(scan, [centile], [30.0, age])
    assert curves.loc[(centile, age)].iloc[2] == pytest.approx(scan.values[0, 2])
    assert (model.centile_curves(scan).groupby("age").diff().dropna() > 0).all(axis=None)


def test_a_model_of_all_regions_together_declines_to_give_values(relative):
    with pytest.raises(DesignError, match="cannot be turned back"):
        relative.fit(STUDY).values_at(STUDY, 0)


@pytest.mark.parametrize(
    ("centile", "complaint"), [(0, "exactly 0"), (120, "between"), ([5, 50], "5 region")]
)
def test_impossible_centiles_are_refused(log_normal, centile, complaint):
    with pytest.raises(UsageError, match=complaint):
        log_normal.fit(STUDY).values_at_centile(STUDY, centile)


def test_labelled_z_are_matched_by_label(log_normal):
    frame = simulate_frame([Cohort("a", 30)], regions=5)
    z = log_normal.fit(frame).zscores(frame)
    values = frame[z.columns]
    assert_allclose(log_normal.values_at(frame, z.iloc[::-1]), values, rtol=1e-8)
    assert_allclose(log_normal.values_at(frame.head(1), z.iloc[0, ::-1]), values.head(1), rtol=1e-8)
    with pytest.raises(UsageError, match="not by the model's regions"):
        log_normal.values_at(frame, z.set_axis(range(5), axis=1))
    with pytest.raises(UsageError, match="different indexes"):
        log_normal.values_at(frame, z.set_axis(z.index + 1))


def test_norms_need_only_site_and_covariates(model):
    frame = STUDY.to_frame().head(3)
    bare = frame[["site", *STUDY.covariates]]
    assert_allclose(model.values_at_centile(bare, 5), model.values_at_centile(frame, 5))
    assert_allclose(model.centile_curves(bare.head(1)), model.centile_curves(frame.head(1)))


@pytest.mark.parametrize(
    ("column", "value", "warning"),
    [("age", np.nan, "lack a site or a covariate"), ("Left-Hippocampus", 0, "a zero")],
)
def test_one_new_person_is_told_why_a_z_is_empty(column, value, warning):
    frame = simulate_frame([Cohort("a", 40)], regions=24)
    model = neuroharm.create("gp").fit(frame)
    with pytest.warns(NeuroharmWarning, match=warning):
        z = model.zscores(frame.head(1).assign(**{column: value}))
    assert z["Left-Hippocampus"].isna().all()
