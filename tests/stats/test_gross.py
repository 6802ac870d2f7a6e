"""The quick screen for gross cells."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neuroharm.stats.gross import _may_be_far
from neuroharm.stats.robust import robust_z


@given(st.integers(0, 9999), st.integers(10, 60))
def test_the_screen_passes_over_no_column_with_a_far_cell(seed, n):
    rng = np.random.default_rng(seed)
    cells = np.exp(rng.standard_t(2, (n, 200)).clip(-40, 40) * rng.uniform(0.05, 1, 200)) - rng.integers(
        2, size=200
    )
    cells[3:][rng.random((n - 3, 200)) < 0.2] = np.nan
    logs = np.log(np.where((cells <= 0).any(axis=0), np.nan, cells))
    is_far = ((np.abs(robust_z(cells)) > 20) | (np.abs(robust_z(logs)) > 8)).any(axis=0)
    assert _may_be_far(cells)[is_far].all()
    assert is_far.any()
    assert not _may_be_far(rng.normal(100, 5, (400, 20))).any()
