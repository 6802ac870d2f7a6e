"""PCNtoolkit's heteroskedastic, sinh-arcsinh warped BLR: B-spline age, with site and sex as fixed effects.

Usage: warped_blr.py TABLE [OUT.npz]. TABLE has split, age, sex and site, then regions. It prints the fit's
seconds, and writes the test rows' z and dz/dy to OUT.npz.
"""

import json
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from pcntoolkit import BLR, BsplineBasisFunction, NormativeModel, NormData

table = pd.read_csv(sys.argv[1], sep="\t")
regions = list(table.columns[4:])
train, test = (table[table["split"] == split].reset_index(drop=True) for split in ("train", "test"))


def as_data(frame):
    return NormData.from_dataframe("data", frame, ["age"], ["sex", "site"], regions)


def zscores(model, frame):
    return model.compute_zscores(as_data(frame)).Z.sel(response_vars=regions).to_numpy()


with tempfile.TemporaryDirectory() as folder:
    blr = BLR(
        fixed_effect=True,
        heteroskedastic=True,
        warp_name="warpsinharcsinh",
        basis_function_mean=BsplineBasisFunction(),
    )
    silent = dict.fromkeys(["savemodel", "evaluate_model", "saveresults", "saveplots"], False)
    model = NormativeModel(blr, save_dir=folder, **silent)
    # Its fit ends by predicting the training rows, which is no part of fitting.
    model.predict = lambda data: data
    data = as_data(train)
    start = time.perf_counter()
    model.fit(data)
    seconds = time.perf_counter() - start
    if len(sys.argv) > 2:
        step = 1e-4 * train[regions].std()
        z = zscores(model, test)
        raised = zscores(model, pd.concat([test.drop(columns=regions), test[regions] + step], axis=1))
        np.savez(sys.argv[2], z=z, slope=(raised - z) / step.to_numpy())
print(json.dumps({"seconds": seconds}))
