"""A model's file forgets each site of under five controls, changes nothing for the others, and says so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neuroharm
from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.simulate import Cohort, simulate_study
from neuroharm.testing.privacy import leak_of, with_small_site
from neuroharm.testing.trial import outputs

pytestmark = pytest.mark.filterwarnings("ignore::neuroharm.errors.NeuroharmWarning")

MODELS = [
    ("gp", {}),
    ("cvae", {"epochs": 2}),
    ("sequential", {}),
    ("partial-pooling", {}),
    ("joint", {}),
    ("combat", {"reference_site": "west", "covariance": True}),
]


def draw(seed=0, **sites):
    return simulate_study(
        [Cohort(site, n, ages=(20, 60)) for site, n in sites.items()], regions=12, seed=seed
    )


@pytest.fixture(scope="module")
def study():
    return draw(east=30, pair=2, west=30)


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model, **options):
        neuroharm.save_model(model, tmp_path / "model.npz", **options)
        return neuroharm.load_model(tmp_path / "model.npz")

    return save_and_load


@pytest.mark.parametrize(("name", "options"), MODELS)
def test_only_the_small_site_is_forgotten(study, reloaded, name, options):
    model = neuroharm.create(name, **options).fit(study)
    before, large = outputs(model, study), study.take(~study.site.is_in("pair"))
    with pytest.warns(NeuroharmWarning, match="leaves out site pair.*keep_small_sites=True"):
        loaded = reloaded(model)
    assert (loaded.sites_, loaded.forgotten_sites_) == (("east", "west"), ("pair",))
    assert_allclose(outputs(loaded, large), outputs(model, large), rtol=1e-10)
    assert_array_equal(outputs(model, study), before)
    assert_array_equal(outputs(reloaded(model, keep_small_sites=True), study), before)


@pytest.mark.parametrize(
    ("name", "options"), [*MODELS[:-1], ("combat", {}), ("combat", {"covariance": True})]
)
def test_two_controls_cannot_be_read_back(name, options):
    study, secret = with_small_site({"a": 28, "b": 27}, "pair", 2, seed=3)
    model = neuroharm.create(name, **options).fit(study)
    assert leak_of(model, study, secret) is None
    if name == "sequential":
        model.small_sites_ = ()
        assert leak_of(model, study, secret)


def test_a_loaded_harmonizer_refuses_the_site_until_it_is_adapted_again(study, reloaded):
    model = neuroharm.create("sequential").fit(study)
    loaded = reloaded(model)
    with pytest.raises(DesignError, match=r"leaves out site pair.*adapt the loaded model"):
        loaded.transform(study)
    assert_allclose(loaded.adapt(study).transform(study), model.transform(study))


@pytest.mark.parametrize("covariance", [False, True])
def test_a_loaded_combat_differs_by_one_small_constant_in_each_region(study, reloaded, covariance):
    model = neuroharm.create("combat", covariance=covariance).fit(study)
    large = study.take(~study.site.is_in("pair"))
    shift = (reloaded(model).harmonized(large) - model.harmonized(large)) / model.sd_
    assert np.ptp(shift, axis=0).max() < 1e-9 and 0 < np.abs(shift).max() < 0.2


@pytest.mark.parametrize("norms", ["fitted", "lifespan"])
def test_forgotten_norms_score_the_site_as_unseen_and_can_learn_it_again(study, reloaded, norms):
    base = neuroharm.load_model(norms) if norms == "lifespan" else neuroharm.create("gp").fit(study)
    new = draw(1, few=3, many=12)
    few, many = (new.take(new.site.is_in(site)) for site in ("few", "many"))
    adapted = base.adapt(new)
    loaded = reloaded(adapted)
    assert list(loaded.brain_norms.adapted) == ["many"]
    assert loaded.abnormality(many).equals(adapted.abnormality(many))
    with pytest.warns(NeuroharmWarning, match="leaves out site few.*include the scanner's effect"):
        assert_allclose(loaded.zscores(few), base.zscores(few))
    assert loaded.flags(few)["unseen_site"].all() and loaded.abnormality(few)["p_value"].isna().all()
    again = loaded.adapt(new)
    assert_allclose(again.zscores(new), adapted.zscores(new))
    assert "few" not in again.forgotten_sites_ and "few" not in reloaded(again).sites_


def test_a_model_that_rests_on_under_five_people_is_not_saved(study, reloaded):
    tiny = neuroharm.create("sequential").fit(neuroharm.load(draw(east=4).to_frame(), covariates=[]))
    for model in (tiny.adapt(study), neuroharm.create("combat", reference_site="pair").fit(study)):
        with pytest.raises(DesignError, match=r"not saved.*keep_small_sites=True"):
            reloaded(model)


@pytest.mark.parametrize("keeps", [False, True])
def test_a_run_says_what_its_file_leaves_out_and_keeps_it_on_request(study, tmp_path, keeps):
    options = {"analysis": ["normative"], "no_report": True, "nprocs": 1, "save_training_data": keeps}
    results = neuroharm.run(study, tmp_path, **options)
    assert any("leaves out site pair" in note for note in results.analyses["normative"].notes) != keeps
    assert ("pair" in neuroharm.load_model(tmp_path / "group" / "normative_model.npz").sites_) == keeps


def test_controls_who_are_learnt_again_are_counted_once(study, reloaded):
    again = reloaded(neuroharm.create("sequential").fit(study)).adapt(study)
    assert again.reference_sample_.people == len(study)


def test_a_model_that_cannot_adapt_does_not_advise_it(study, reloaded):
    assert "adapt" not in reloaded(neuroharm.create("joint").fit(study)).why_unseen(["pair"])
