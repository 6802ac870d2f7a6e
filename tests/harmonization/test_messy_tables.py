"""Each messy table gives a right answer or a message that names the cause, from every harmonizer."""

import warnings

import numpy as np
import pytest
from sklearn.base import clone

import neuroharm
from neuroharm.analyses.harmonize.analysis import Options, harmonize
from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.execution import Context
from neuroharm.plugin.registry import name_of
from neuroharm.study import Factor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::neuroharm.errors.NeuroharmWarning")


def harmonized(harmonizer, study):
    return clone(harmonizer).fit(study).harmonized(study)


def analyse(harmonizer, study):
    result = harmonize(study, harmonizer, Options(folds=2), Context())
    assert result.tables["harmonization"].frame["after"].notna().all()
    return result, result.tables["harmonized"].frame


def changed(study, rows, columns, value):
    values = study.values.copy()
    values[rows, columns] = value
    return study.with_values(values)


def distance(first, second):
    """Per region, the root mean squared difference in SDs."""
    return np.sqrt(np.nanmean((first - second) ** 2, axis=0)) / np.nanstd(second, axis=0)


def site_gap(study, values):
    """Per region, the range of the sites' control means, in SDs."""
    means = [values[study.is_control & study.site.is_in(site)].mean(axis=0) for site in study.site.present]
    return np.ptp(means, axis=0) / values.std(axis=0)


def warnings_of(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    return " ".join(str(warning.message) for warning in caught)


def test_missing_cells_stay_missing_and_local(harmonizer, study):
    gappy = changed(study, [0, 3, 45, 60], [2, 2, 2, 5], np.nan)
    values = harmonized(harmonizer, gappy)
    np.testing.assert_array_equal(np.isnan(values), np.isnan(gappy.values))
    assert np.delete(distance(values, harmonized(harmonizer, study)), [2, 5]).max() < 0.08


def test_a_region_that_one_site_lacks(harmonizer, study):
    gappy = changed(study, study.site.is_in("b"), 4, np.nan)
    result, table = analyse(harmonizer, gappy)
    np.testing.assert_array_equal(table[list(study.region_names)].isna(), np.isnan(gappy.values))
    assert not result.exclusions


def test_a_region_that_only_a_sites_patients_have(harmonizer, study):
    at_b = study.site.is_in("b")
    gappy = changed(study, at_b & study.is_control, 4, np.nan)
    result, table = analyse(harmonizer, gappy)
    np.testing.assert_array_equal(table[study.region_names[4]].isna(), at_b)
    assert [entry.region for entry in result.exclusions] == [study.region_names[4]] * 10
    if name_of(harmonizer) != "gp":
        with pytest.warns(
            NeuroharmWarning, match=f"No control gives an offset for {study.region_names[4]} at b"
        ):
            harmonizer.fit(gappy).transform(gappy)


@pytest.mark.parametrize("constant", [0.0, 1234.1])
def test_a_constant_region(harmonizer, study, constant):
    values = harmonized(harmonizer, changed(study, slice(None), 3, constant))
    np.testing.assert_allclose(values[:, 3], constant, atol=1e-6)
    without = harmonized(harmonizer, study.keep_regions(np.arange(12) != 3))
    assert distance(np.delete(values, 3, axis=1), without).max() < 0.02


def test_a_region_constant_in_one_site(harmonizer, study):
    at_b = study.site.is_in("b")
    flat = changed(study, at_b, 3, 0.0)
    result, table = analyse(harmonizer, flat)
    values = table[list(study.region_names)].to_numpy()
    assert f"{study.region_names[3]} at b" in " ".join(result.notes)
    assert np.isfinite(values).all()
    # The other sites are harmonized as if b had not measured it.
    expected = harmonized(harmonizer, changed(study, at_b, 3, np.nan))
    assert distance(values[~at_b], expected[~at_b]).max() < 0.05


def test_a_region_constant_in_the_reference_site_is_left_alone(study):
    flat = changed(study, study.site.is_in("a"), 3, 0.0)
    model = neuroharm.create("combat", reference_site="a").fit(flat)
    with pytest.warns(NeuroharmWarning, match=f"No control gives an offset for {study.region_names[3]} at b"):
        np.testing.assert_array_equal(model.transform(flat).iloc[:, 3], flat.values[:, 3])


def test_one_region_only(harmonizer, study):
    one = study.keep_regions(np.arange(12) == site_gap(study, study.values).argmax())
    values = analyse(harmonizer, one)[1][list(one.region_names)].to_numpy()
    assert site_gap(one, values) < site_gap(one, one.values) / 3


def test_a_site_of_one_person(harmonizer, study):
    lone = study.with_columns(site=Factor.of(["lone", *study.site.labels[1:]]))
    result, table = analyse(harmonizer, lone)
    assert [(e.participant_id, "fewer than 2" in e.reason) for e in result.exclusions] == [("sub-0001", True)]
    assert len(table) == len(study) - 1
    assert table.notna().all(axis=None)
    assert np.isfinite(harmonized(harmonizer, lone)).all()
    if name_of(harmonizer) != "gp":
        assert "lone has one control" in warnings_of(lambda: harmonizer.fit(lone).transform(lone))


def test_one_site_only(harmonizer, study):
    one = study.take(study.site.is_in("a"))
    np.testing.assert_allclose(harmonized(harmonizer, one), one.values, rtol=1e-5)
    with pytest.raises(DesignError, match=r"does not apply.*one site"):
        analyse(harmonizer, one)


def test_a_site_without_controls(harmonizer, study):
    lacking = study.take(~(study.site.is_in("c") & study.is_control))
    result, table = analyse(harmonizer, lacking)
    assert set(table["site"]) == {"a", "b"}
    assert len(result.exclusions) == 10
    with pytest.raises(DesignError, match=r"\bc\b"):
        harmonized(harmonizer, lacking)


def test_no_site_with_controls(study):
    with pytest.raises(DesignError, match="--control-label"):
        analyse(neuroharm.create("sequential"), study.with_groups(["patient"] * len(study)))


@pytest.mark.parametrize("name", ["sex", "age"])
def test_a_covariate_aliased_with_site(harmonizer, study, name):
    at_a = study.site.is_in("a")
    column = Factor.of(np.where(at_a, "F", "M")) if name == "sex" else np.where(at_a, 20.1, 70.3)
    for work in (analyse, harmonized):
        with pytest.raises(DesignError, match=rf"aliased.* {name}\b"):
            work(harmonizer, study.with_columns(**{name: column}))


def test_a_covariate_that_never_varies(harmonizer, study):
    assert (
        analyse(harmonizer, study.with_columns(sex=Factor.constant("M", len(study))))[1]
        .notna()
        .all(axis=None)
    )


def test_a_level_that_no_control_has(harmonizer, study):
    sex = Factor.of(["X", *study.factor("sex").labels[1:-1], "Y"])
    result, table = analyse(harmonizer, study.with_columns(sex=sex))
    assert [entry.participant_id for entry in result.exclusions] == ["sub-0150"]
    assert "X" in set(table["sex"])


def test_ages_outside_the_fitted_range(harmonizer, study):
    young = study.numbers("age") < 60
    model, old = clone(harmonizer).fit(study.take(young)), study.take(~young)
    assert distance(model.harmonized(old), harmonized(harmonizer, study)[~young]).mean() < 0.25
    if name_of(harmonizer) != "sequential":
        assert "outside the fitted range" in warnings_of(lambda: model.transform(old))


def test_repeat_scans_count_a_person_once(harmonizer, study):
    rows = np.concatenate([np.arange(len(study)), np.zeros(30, dtype=int)])
    repeated = study.take(rows).with_columns(session_id=Factor.of(np.arange(len(rows))))
    values = analyse(harmonizer, repeated)[1][list(study.region_names)].to_numpy()
    # gp's iteration starts from medians over scans, so it comes close but is not exact.
    tolerance = 0.1 if name_of(harmonizer) == "gp" else 1e-9
    assert distance(values, harmonized(harmonizer, study)[rows]).max() < tolerance


def test_too_few_controls_for_a_variance(study):
    with pytest.raises(DesignError, match="too few controls"):
        neuroharm.create("combat").fit(study.take(np.array([0, 1, 2, 50, 51])))
