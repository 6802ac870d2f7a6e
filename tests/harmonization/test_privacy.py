"""A harmonizer's file holds no one person's values, even where it is asked to keep small sites."""

import numpy as np
import pytest
from sklearn.base import clone

import neuroharm
from neuroharm.study import Factor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::neuroharm.errors.NeuroharmWarning")

OPTIONS = [("partial-pooling", {}), ("sequential", {}), ("combat", {}), ("combat", {"smooth_age": True})]


@pytest.fixture(params=OPTIONS, ids=str)
def saved(request, tmp_path):
    harmonizer = neuroharm.create(request.param[0], **request.param[1])

    def save_and_load(study):
        neuroharm.save_model(clone(harmonizer).fit(study), tmp_path / "model.npz", keep_small_sites=True)
        return neuroharm.load_model(tmp_path / "model.npz", same_sites=study.site.present)

    return save_and_load


def numbers(state):
    if isinstance(state, dict | list | tuple):
        parts = state.values() if isinstance(state, dict) else state
        return np.concatenate([np.empty(0), *map(numbers, parts)])
    return np.ravel(state).astype(float) if isinstance(state, np.ndarray | float | int) else np.empty(0)


def learnt(model):
    """Without the host's own entries, which the conformance checks cover."""
    own = ("schema_", "site_records_", "reference_sample_")
    return numbers({name: value for name, value in model.get_state().items() if name not in own})


def with_first_person_changed(study):
    values = study.values.copy()
    values[0] *= 1.02
    return study.with_values(values)


@pytest.mark.parametrize("column", ["site", "sex"])
def test_someone_alone_at_a_site_or_in_a_level_leaves_no_trace(saved, study, column):
    lone = study.with_columns(**{column: Factor.of(["alone", *study.factor(column).labels[1:]])})
    first, second = (learnt(saved(s)) for s in (lone, with_first_person_changed(lone)))
    np.testing.assert_allclose(first, second, rtol=1e-3, atol=1e-3)


def test_a_loaded_model_leaves_a_lone_controls_site_and_says_so(saved, study):
    lone = study.with_columns(site=Factor.of(["alone", *study.site.labels[1:]]))
    with pytest.warns(neuroharm.errors.NeuroharmWarning, match="alone has one control.*left as it is"):
        table = saved(lone).transform(lone)
    np.testing.assert_allclose(table.iloc[0], lone.values[0])


def test_two_controls_spread_in_a_region_is_not_stored(saved, study):
    pair = study.with_columns(site=Factor.of(["pair", "pair", *study.site.labels[2:]]))
    model = saved(pair)
    scale = getattr(model, "scale_", np.ones((4, 12)))[model.sites_.index("pair")]
    assert np.ptp(scale) < 1e-6


def test_no_ones_exact_age_is_stored(saved, study):
    ages = study.numbers("age") + np.random.default_rng(0).uniform(0, 0.1, len(study))
    stored = numbers(saved(study.with_columns(age=ages)).get_state())
    assert not np.isclose(stored[:, None], ages, rtol=0, atol=1e-6).any()
