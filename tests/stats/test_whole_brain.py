"""Conditional z and the whole-brain p-value, against dense algebra, simulated nulls and planted change."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroharm.stats.covariance import Covariance
from neuroharm.stats.whole_brain import WholeBrain


def brains(n, regions=40, seed=0, pairing=0.6, common=0.3):
    """Unit variances, a factor that all regions share, and pairs of neighbouring columns."""
    rng = np.random.default_rng(seed)
    pairs = rng.normal(size=(n, regions // 2)).repeat(2, axis=1)
    own = np.sqrt(pairing) * pairs + np.sqrt(1 - pairing) * rng.normal(size=(n, regions))
    return np.sqrt(common) * rng.normal(size=(n, 1)) + np.sqrt(1 - common) * own


def fitted(z):
    return WholeBrain.fit(z, np.ones(len(z), dtype=bool), np.arange(len(z)) % 10)


@pytest.fixture(scope="module")
def model():
    return fitted(brains(1500))[0]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 8), st.integers(0, 7), st.integers(0, 1000))
def test_conditioning_matches_the_inverse_of_the_observed_block(regions, rank, seed):
    rng = np.random.default_rng(seed)
    covariance = Covariance(rng.normal(size=(regions, rank)), rng.uniform(0.1, 1, regions))
    dense = covariance.loadings @ covariance.loadings.T + np.diag(covariance.noise)
    z = np.where(rng.random((6, regions)) < 0.3, np.nan, rng.normal(size=(6, regions)))
    signs = rng.choice([-1.0, 1.0], regions)
    found, filled = covariance.condition(z, signs), covariance.filled(z)
    assert (np.isnan(found.z) == np.isnan(z)).all()
    for row, seen in enumerate(~np.isnan(z)):
        if seen.any():
            block = dense[np.ix_(seen, seen)]
            precision = np.linalg.inv(block)
            pulled = precision @ z[row, seen]
            assert found.z[row, seen] == pytest.approx(pulled / np.sqrt(np.diag(precision)))
            signed = z[row, seen] @ signs[seen] / np.sqrt(signs[seen] @ block @ signs[seen])
            assert found.overall[row] == pytest.approx([signed, pulled.sum() / np.sqrt(precision.sum())])
            assert filled[row] == pytest.approx(dense[:, seen] @ pulled)


@pytest.mark.parametrize(("people", "regions", "fits"), [(15, 40, 60), (60, 40, 20), (60, 1200, 15)])
def test_new_controls_are_calibrated_however_few_were_learnt_from(people, regions, fits):
    scores = [fitted(brains(people, regions, k))[0].scores(brains(100, regions, 99 + k)) for k in range(fits)]
    assert np.std([each.conditional for each in scores]) == pytest.approx(1, abs=0.05)
    assert 0.015 < np.mean([each.p_value <= 0.05 for each in scores]) < 0.07


@pytest.mark.parametrize("kept", [40, 12, 2])
def test_missing_cells_leave_the_scores_calibrated(model, kept):
    z = brains(1500, seed=1)
    z[np.random.default_rng(2).random(z.shape).argsort(axis=1) >= kept] = np.nan
    scores = model.scores(z)
    assert np.nanstd(scores.conditional) == pytest.approx(1, abs=0.05)
    assert 0.02 < np.mean(scores.p_value <= 0.05) < 0.07


def test_controls_with_holes_can_be_learnt_from():
    z = brains(400)
    z[:100, :20], z[:, -1], z[0] = np.nan, np.nan, np.nan
    model, held_out = fitted(z)
    assert np.isnan(held_out.p_value).tolist() == [True] + [False] * 399
    assert np.std(model.scores(brains(1000, seed=1)).conditional) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("columns", "size", "kind"),
    [([3], 4, "focal"), (range(0, 40, 4), 1.8, "scattered"), (range(40), 2, "overall")],
)
def test_each_kind_of_change_is_found_and_named(model, columns, size, kind):
    z = brains(200, seed=1)
    z[:, list(columns)] -= size
    scores = model.scores(z)
    assert np.mean(scores.p_value <= 0.05) > 0.8
    assert max(set(scores.kind), key=scores.kind.count) == kind


def test_change_in_both_of_a_close_pair_is_found():
    z = brains(200, seed=1, pairing=0.95)
    z[:, :2] -= 5
    assert np.mean(fitted(brains(600, pairing=0.95))[0].scores(z).p_value <= 0.05) > 0.8


def test_a_pair_stands_out_from_the_rest_of_the_brain_before_either_side_is_extreme():
    z, controls = brains(400, seed=1, pairing=0.8, common=0.6), brains(1500, pairing=0.8, common=0.6)
    z[:, :2] -= 2.8
    learning = controls, np.ones(1500, dtype=bool), np.arange(1500) % 10
    paired, alone = (
        WholeBrain.fit(*learning, None, pairs)[0] for pairs in (np.arange(40).reshape(-1, 2), None)
    )
    assert np.mean(paired.scores(z).p_value <= 0.05) > np.mean(alone.scores(z).p_value <= 0.05) + 0.1
    keep = np.arange(40) != 5
    kept = paired.keep_regions(keep).scores(brains(1500, seed=2, pairing=0.8, common=0.6)[:, keep])
    assert 0.03 < np.mean(kept.p_value <= 0.05) < 0.07


def paired_fit(z, **options):
    pairs = np.arange(z.shape[1]).reshape(-1, 2)
    return WholeBrain.fit(z, np.ones(len(z), dtype=bool), np.arange(len(z)) % 10, pairs=pairs, **options)[0]


def test_knowing_the_pairs_learns_the_covariance_from_fewer_controls():
    def unexplained(model):
        (part,), z = model.covariance.parts, brains(500, 80, seed=1)
        precision = np.linalg.inv(part.loadings @ part.loadings.T + np.diag(part.noise))
        return np.var(z @ precision / np.diag(precision))

    assert unexplained(paired_fit(brains(120, 80))) < 0.85 * unexplained(fitted(brains(120, 80))[0])


@pytest.mark.parametrize(("people", "holes"), [(15, 0), (60, 0.1)])
def test_pairs_leave_new_controls_calibrated(people, holes):
    def draw(n, seed):
        return np.where(np.random.default_rng(seed).random((n, 40)) < holes, np.nan, brains(n, seed=seed + 1))

    scores = [paired_fit(draw(people, 2 * k)).scores(draw(100, 200 + 2 * k)) for k in range(20)]
    assert np.nanstd([each.conditional for each in scores]) == pytest.approx(1, abs=0.05)
    assert 0.015 < np.mean([each.p_value <= 0.05 for each in scores]) < 0.07


def test_slips_in_a_closely_predicted_region_do_not_hide_a_lesion_elsewhere():
    def draw(n, seed):
        z, rng = brains(n, seed=seed), np.random.default_rng(seed + 9)
        z[:, 1:8:2] = z[:, :8:2] + 0.2 * rng.standard_t(2, (n, 4)).clip(-8, 8)
        return z

    lesioned = draw(300, 1)
    lesioned[:, 20] -= 3
    assert np.mean(paired_fit(draw(1000, 0)).scores(lesioned).p_values[:, 0] <= 0.0125) > 0.6


def test_fluid_that_grows_does_not_cancel_the_loss_of_tissue():
    signs = np.where(np.arange(40) < 10, -1.0, 1.0)
    controls, atrophied = brains(800, common=0.1), brains(300, seed=1, common=0.1) - signs
    told, untold = (paired_fit(controls, signs=x).scores(atrophied).p_values[:, -1] for x in (signs, None))
    assert np.mean(told <= 0.01) > 0.8 > 0.4 > np.mean(untold <= 0.01)


def test_voxels_with_holes_get_nearly_the_exact_conditional_z():
    z = brains(64, 1200)
    (part,) = fitted(z[4:])[0].covariance.parts
    z[0, :5], z[1, :600] = np.nan, np.nan
    found = part.condition(z[:4], np.ones(1200)).z
    for row, seen in enumerate(~np.isnan(z[:2])):
        exact = Covariance(part.loadings[seen], part.noise[seen]).condition(
            z[None, row, seen], seen[seen] * 1.0
        )
        assert found[row, seen] == pytest.approx(exact.z[0], rel=1e-3)


def test_learners_and_others_are_scored_alike():
    z = brains(2060, regions=100)
    scores = WholeBrain.fit(z, np.arange(len(z)) < 60, np.arange(len(z)) % 10)[1]
    assert scores.conditional[:60].std() == pytest.approx(scores.conditional[60:].std(), abs=0.04)


def test_a_noisier_site_gets_scales_of_its_own(model):
    z = brains(1030, seed=1, pairing=0.3)
    assert np.mean(model.scores(z).p_value <= 0.05) > 0.2
    sites = [model.at_site(z, np.arange(len(z)) // 10 == k)[0] for k in range(30)]
    scores = [model.scores(z[300:], scales) for scales in sites]
    assert np.std([each.conditional for each in scores]) == pytest.approx(1, abs=0.05)
    assert np.mean([each.p_value <= 0.05 for each in scores]) < 0.07


def test_the_axes_are_too_few_to_span_the_people():
    assert np.linalg.matrix_rank(fitted(brains(12))[0].covariance.parts[0].loadings) <= 4
