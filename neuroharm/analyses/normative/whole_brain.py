"""Each scan's whole-brain scores, and whether a group's are more abnormal than the controls'."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from neuroharm.analyses.normative.norms import Norms
from neuroharm.plugin import BoolArray, FloatArray, Methods, Region, Study, Table
from neuroharm.plugin.abnormality import COLUMNS, BrainNorms, abnormality_frame
from neuroharm.plugin.linear import group_differences, q_values
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.report.wording import ALPHA

METHODS = Methods(
    "Each region's z was also conditioned on the other regions of its measure, by the controls' covariance "
    "with cross-validated eigenvalues. One p-value per scan combined four tests, each calibrated on "
    "held-out controls: of the largest conditional z, of the largest z of a region or a left and right pair, "
    "of the fourth moment of conditional z, and of a shift in all regions. Groups were compared on its "
    "normal score, by a linear model with site, the covariates and the curve of age."
)
# So that one failed segmentation cannot decide a group's mean.
_LEAST_P = 1e-4
_GROUP_COLUMNS = {
    "group": "The group.",
    "is_control": "Whether it is a reference group. These are not tested.",
    "n": "People with a whole-brain p-value, each by their first scan.",
    "share_abnormal": "Their share with p_value at or below 0.05 in abnormality.tsv.",
    "mean_score": "Their mean normal score of that p-value: 0 is typical, and higher is more abnormal.",
    "difference": "The group's mean score less the controls', with site and covariates in the model.",
    "ci_low": "Lower end of its 95% interval.",
    "ci_high": "Upper end of its 95% interval.",
    "p_value": "Two-sided, with jackknife errors (HC3, clustered by family).",
    "q_value": "The p-value adjusted over the groups (Benjamini-Hochberg).",
}


def whole_brain_tables(norms: Norms, counted: BoolArray) -> tuple[NormativeModel, dict[str, Table]]:
    """Also the model, with its whole-brain scores calibrated on these cross-validated z."""
    study, scores, model = norms.study, norms.scores, copy.copy(norms.model)
    unseen = scores.flags["unseen_site"].to_numpy()
    if norms.saved is None:
        model.brain_norms, brains = BrainNorms.fit(study, scores.z, study.is_control & ~unseen, scores.fold)
    else:
        learners = study.is_control & ~study.site.is_in(*norms.saved.sites_) & study.site.is_in(*model.sites_)
        model.brain_norms, brains = norms.saved.brain_norms.with_sites(
            study, scores.z, learners, scores.without_head_size
        )

    who, frame = study.scan_table(), abnormality_frame(brains, scores.z, study.region_names, unseen)
    tables = {
        "abnormality": Table(pd.concat([who, frame], axis=1), "How unusual each whole brain is.", COLUMNS)
    }
    if not study.grid:
        tables["conditional_zscores"] = Table(
            pd.concat([who, study.region_table(brains.conditional)], axis=1),
            "Each scan's z in each region, given its other regions of that measure. Totals have none.",
        )
    p_values = frame["p_value"].to_numpy()
    # Controls that the model learnt from look too normal, beside whom any group would seem abnormal.
    if (counted := counted & ~np.isnan(p_values) & (norms.held_out | ~study.is_control)).any():
        tables["abnormality_groups"] = _groups_table(study, p_values, counted)
    return model, tables


def _groups_table(study: Study, p_values: FloatArray, counted: BoolArray) -> Table:
    """Healthy people stray further from the norms where controls are few, so age must be in the model."""
    score = -ndtri(p_values.clip(_LEAST_P, 1 - _LEAST_P))
    # As a volume, so that head size is among its covariates wherever it is among the norms'.
    region = Region("score", "score", "score", measure="volume" if study.size_covariate else None)
    scored, controls = (
        replace(study, values=score[:, None], regions=(region,), grid=None),
        counted & study.is_control,
    )
    rows = []
    for group in study.group[counted].present:
        members = counted & study.group.is_in(group)
        is_control = bool(study.is_control[members].all())
        row = [group, is_control, members.sum(), np.mean(p_values[members] <= ALPHA), score[members].mean()]
        test = (
            {}
            if is_control or not controls.any()
            else group_differences(scored, members | controls, members).iloc[0]
        )
        rows.append({**dict(zip(_GROUP_COLUMNS, row, strict=False)), **test})
    frame = pd.DataFrame(rows).reindex(columns=list(_GROUP_COLUMNS))
    frame["q_value"] = q_values(frame["p_value"].to_numpy(dtype=np.float64))
    frame = frame.sort_values("is_control", ascending=False, kind="stable", ignore_index=True)
    return Table(frame, "Whole-brain abnormality, by group.", _GROUP_COLUMNS)
