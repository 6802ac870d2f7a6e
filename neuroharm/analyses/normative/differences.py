"""Where each group deviates: its shares beyond the threshold, and its difference from the controls in z.

Patients inherit the error in their site's offset and in the covariates' curves, so a plain test of their z
would reject too often.
"""

from functools import partial

import numpy as np
import pandas as pd

from neuroharm.plugin import BoolArray, FloatArray, Study, Table
from neuroharm.plugin.linear import group_differences
from neuroharm.plugin.stats import by_region, column_means, ratio

_SHARE_COLUMNS = {
    "n": "People with a z in this region, each by their first scan.",
    "mean_z": "Their mean z.",
    "share_low": "Their share with z below minus the threshold.",
    "share_high": "Their share with z above the threshold.",
}
_TEST_COLUMNS = {
    "difference": "The group's mean z less the controls', with site and covariates in the model.",
    "ci_low": "Lower end of its 95% interval.",
    "ci_high": "Upper end of its 95% interval.",
    "effect_size": "The difference over the pooled residual SD (Cohen's d).",
    "p_value": "Two-sided, with jackknife errors (HC3, clustered by family).",
    "q_value": "The p-value adjusted over this group's regions (Benjamini-Hochberg).",
}


def regions_table(z: Study, counted: BoolArray, threshold: float) -> Table:
    """``z`` is a study whose values are z-scores."""
    frames, controls = [], counted & z.is_control
    for group in z.group[counted].present:
        members = counted & z.group.is_in(group)
        is_control = bool(z.is_control[members].all())
        shares = by_region(partial(_shares, threshold=threshold), z.values, members)
        frame = pd.DataFrame({"group": group, "is_control": is_control, "region": z.region_names})
        frame = frame.assign(**dict(zip(_SHARE_COLUMNS, shares, strict=True))).astype({"n": int})
        if not is_control and controls.any():
            tests = group_differences(z, members | controls, members)
            frame = frame.join(tests.assign(effect_size=tests["difference"] / tests["sd"]))
        frames.append(
            frame.reindex(columns=["group", "is_control", "region", *_SHARE_COLUMNS, *_TEST_COLUMNS])
        )
    columns = {
        "group": "The group.",
        "is_control": "Whether it is a reference group. These are not tested.",
        **_SHARE_COLUMNS,
        **_TEST_COLUMNS,
    }
    frame = pd.concat(frames).sort_values("is_control", ascending=False, kind="stable", ignore_index=True)
    return Table(frame, "Each group's deviations by region.", columns, {"Threshold": threshold})


def _shares(z: FloatArray, threshold: float) -> list[FloatArray]:
    n = np.sum(~np.isnan(z), axis=0)
    return [n, column_means(z), *(ratio(np.sum(tail > threshold, axis=0), n) for tail in (-z, z))]
