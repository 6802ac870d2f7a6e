"""ComBat against the outputs of its authors' R code."""

import itertools

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm import Study


@pytest.mark.parametrize(
    ("parametric", "bayes", "mean_only", "reference"), list(itertools.product([True, False], repeat=4))
)
def test_matches_r(shared_data, parametric, bayes, mean_only, reference):
    folder = shared_data / "reference" / "combat"
    values = pd.read_csv(folder / "testdata.csv").to_numpy().T
    scans = pd.DataFrame({"site": ["1"] * 5 + ["2"] * 5, "marked": ["yes", "no"] * 5})
    study = Study.build(values, [f"f{index}" for index in range(200)], scans, covariates=["marked"])
    name = (
        f"testdata_combat_{'' if parametric else 'non'}parametric_adjusted"
        f"{'' if bayes else '_noeb'}{'_meanonly' * mean_only}{'_batchref' * reference}_r.csv"
    )
    combat = neuroharm.create(
        "combat",
        parametric=parametric,
        empirical_bayes=bayes,
        mean_only=mean_only,
        reference_site="1" if reference else None,
    )
    error = np.abs(combat.fit(study).harmonized(study) - pd.read_csv(folder / name).to_numpy().T)
    assert error.max() < 1e-4
