"""A model from a file takes a site, or a code of sex, for its own only when that is beyond doubt."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import neuroharm
from neuroharm.cli import main
from neuroharm.errors import DataError, UsageError
from neuroharm.plugin.namesakes import is_generic
from neuroharm.simulate import Cohort, simulate_frame

OPTIONS = {"gp": {}, "gp-exact": {"steps": 2}, "cvae": {"epochs": 1}, "sequential": {}, "combat": {}}


def people(sites, seed=0):
    return simulate_frame(
        [Cohort(site, n, ages=(25, 60)) for site, n in sites.items()], regions=12, seed=seed
    )


def regions_of(frame):
    return list(neuroharm.load(frame).region_names)


def apply(model, data):
    return (model.zscores if hasattr(model, "zscores") else model.transform)(data)


@pytest.fixture
def save(tmp_path):
    def saved(training, name="gp"):
        neuroharm.save_model(
            neuroharm.create(name, **OPTIONS[name]).fit(training),
            tmp_path / "model.npz",
            keep_small_sites=True,
        )
        return tmp_path / "model.npz"

    return saved


@pytest.mark.parametrize(
    "site", ["2", "007", "1.0", "study", "Site 3", "site_12", "S01", "scanner2", "3T", "data"]
)
def test_names_that_any_study_might_use(site):
    assert is_generic(site)


@pytest.mark.parametrize("site", ["north", "A", "NYU", "UM_1", "Leiden_2180", "ds000228", "my-2", "北京"])
def test_names_that_someone_chose(site):
    assert not is_generic(site)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_numbered_site_needs_a_word_unless_the_scans_are_the_models_own(save, name):
    training, others = people({"1": 30, "2": 30, "3": 3}), people({"2": 3}, seed=1)
    fitted, path = neuroharm.create(name, **OPTIONS[name]).fit(training), save(training, name)
    loaded = neuroharm.load_model(path)
    assert_array_equal(apply(loaded, training[::-1]), apply(fitted, training[::-1]))
    with pytest.raises(DataError, match="knows a site 2, but any study"):
        apply(loaded, others)
    assert_array_equal(apply(neuroharm.load_model(path, same_sites=[2]), others), apply(fitted, others))


def test_its_own_scans_vouch_for_no_stranger_beside_them(save):
    training = people({"1": 30, "2": 30})
    strangers = people({"2": 30}, seed=1).assign(participant_id=[f"x{n}" for n in range(30)])
    with pytest.raises(DataError, match="knows a site 2,"):
        neuroharm.load_model(save(training)).zscores(pd.concat([training[:30], strangers]))


def test_the_default_name_is_doubted_by_every_method(save):
    model = neuroharm.load_model(save(people({"a": 30}).drop(columns="site")))
    others = people({"b": 8}, seed=1).drop(columns="site")
    for call in (model.zscores, model.adapt, lambda scans: model.values_at(scans[["age", "sex", "eTIV"]], 0)):
        with pytest.raises(DataError, match="knows a site study"):
            call(others)


def test_a_site_that_was_adapted_to_is_trusted_until_it_is_saved(save, tmp_path):
    clinic, later = people({"7": 12}, seed=1), people({"7": 2}, seed=2)
    adapted = neuroharm.load_model(save(people({"north": 30}))).adapt(clinic)
    assert adapted.zscores(later).notna().all(axis=None)
    neuroharm.save_model(adapted, tmp_path / "adapted.npz")
    loaded = neuroharm.load_model(tmp_path / "adapted.npz")
    assert_array_equal(loaded.zscores(clinic), adapted.zscores(clinic))
    with pytest.raises(DataError, match="knows a site 7"):
        loaded.zscores(later)


def test_a_number_is_not_trusted_for_having_been_recoded_in_training(save):
    model = neuroharm.load_model(save(neuroharm.load(people({"1": 30}), recode={"site": {"1": "north"}})))
    with pytest.raises(DataError, match="knows a site north"):
        model.zscores(people({"1": 3}, seed=1))


@pytest.mark.parametrize("name", ["gp", "sequential"])
def test_a_namesake_whose_controls_do_not_fit_is_asked_about(save, name):
    path, others = save(people({"north": 60, "south": 60}), name), people({"north": 40}, seed=1)
    assert apply(neuroharm.load_model(path), others).notna().all(axis=None)
    others[regions_of(others)] += 2 * others[regions_of(others)].std()
    others = others.assign(eTIV=others["eTIV"].clip(lower=1.4e6))
    with pytest.raises(DataError, match=r"controls of site north lie \d\.\d SD"):
        apply(neuroharm.load_model(path), others)
    apply(neuroharm.load_model(path, same_sites="north"), others)
    # People who are not said to be controls may well lie far off.
    apply(neuroharm.load_model(path), others.drop(columns="group"))


def test_unexplained_codes_of_sex_are_asked_about(save):
    def coded(frame):
        return frame.assign(sex=np.where(frame["sex"] == "M", 1, 2))

    training, others = coded(people({"north": 40})), coded(people({"south": 5}, seed=1))
    path = save(training)
    neuroharm.load_model(path).zscores(training)
    with pytest.raises(DataError, match=r"codes 1 and 2.*--recode sex 1=2 2=1"):
        neuroharm.load_model(path).zscores(others)
    assert neuroharm.load_model(path, same_sex_codes=True).zscores(others).notna().all(axis=None)


def test_a_misspelt_same_site_is_an_error(save):
    with pytest.raises(UsageError, match="Did you mean 'north'"):
        neuroharm.load_model(save(people({"north": 20})), same_sites=["nroth"])


def run(folder, table, level, *options):
    table.to_csv(folder / "scans.csv", index=False)
    command = [folder / "scans.csv", folder / "out", level, "--model", folder / "model.npz", "--no-report"]
    analysis = ["--analysis", "normative"] if level == "group" else []
    return main([*map(str, command), *analysis, "--quiet", "--nprocs", "1", *options])


@pytest.mark.parametrize("level", ["group", "participant"])
def test_the_command_stops_and_both_of_its_answers_work_when_pasted(save, tmp_path, capsys, level):
    save(people({"1": 30, "Site 2": 30}))
    others = people({"Site 2": 3}, seed=1)
    assert run(tmp_path, others, level) == 65
    assert not (tmp_path / "out").exists()
    answers = re.findall("`(--.*?)`", capsys.readouterr().err)
    assert [run(tmp_path, others, level, *shlex.split(answer)) for answer in answers] == [0, 0]


def test_one_person_of_the_models_own_study_needs_no_word(save, tmp_path):
    training = people({"1": 30})
    save(training)
    assert run(tmp_path, training, "participant", "--participant-label", "0003") == 0
    assert run(tmp_path, people({"1": 30}, seed=1), "participant", "--participant-label", "0003") == 65


def test_a_file_of_format_1_is_as_careful(save):
    training, others = people({"1": 30, "north": 30}), people({"1": 3, "north": 30}, seed=1)
    model = neuroharm.load_model(save(training))
    model.site_records_ = {}
    assert model.zscores(training).notna().all(axis=None)
    others[regions_of(others)] *= 0.75
    with pytest.raises(DataError, match=r"knows a site 1.*controls of site north"):
        model.zscores(others)
