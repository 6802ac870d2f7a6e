"""A small simulated study, and one way to fit and apply a plugin of any kind to it."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from neuroharm.plugin import Classifier, Harmonizer, Metric, NormativeModel
from neuroharm.plugin.blame import blamed_on, checked_finite
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_study
from neuroharm.study import FloatArray, IntArray, Study

_STRUCTURES = ("Lateral-Ventricle", "Thalamus", "Putamen", "Hippocampus")
_REGIONS = [*(f"{side}-{name}" for name in _STRUCTURES for side in ("Left", "Right")), "Brain-Stem"]


def trial_study(per_site: int, seed: int, follow_up: FollowUp | None = None) -> Study:
    """Three sites of controls and patients, with one missing cell."""
    disease = Disease("patient", {"Hippocampus": -1.5})
    cohorts = [
        Cohort(site, n, who, follow_up=follow_up)
        for site in "abc"
        for n, who in ((per_site, None), (per_site // 2, disease))
    ]
    study = simulate_study(cohorts, regions=_REGIONS, seed=seed)
    values = study.values.copy()
    values[1, 2] = np.nan
    return study.with_values(values)


def training_study() -> Study:
    return trial_study(30, seed=1)


def held_out_study() -> Study:
    return trial_study(6, seed=2)


def with_region_order(study: Study, order: IntArray) -> Study:
    return replace(
        study, values=study.values[:, order], regions=tuple(study.regions[index] for index in order)
    )


def fitted(plugin: Any, study: Study) -> Any:
    fresh = clone(plugin)
    return fresh if isinstance(fresh, Metric) else fresh.fit(study)


def outputs(model: Any, study: Study) -> FloatArray:
    """What users would get for these scans, with regions in the order of their names."""
    if isinstance(model, Metric):
        z = (study.values - np.nanmean(study.values, axis=0)) / np.nanstd(study.values, axis=0)
        z.flags.writeable = False
        with blamed_on(model):
            return checked_finite(model, model.measure(z), ())
    if isinstance(model, Classifier):
        return model.decision_function(study)
    frames = [getattr(model, public)(study) for public, _ in cell_methods(model)]
    return np.hstack([frame.sort_index(axis=1).to_numpy() for frame in frames])


def cell_methods(model: object) -> list[tuple[str, str]]:
    """For each kind that the model serves, the method that users call and the one that it implements."""
    kinds = {Harmonizer: ("transform", "harmonize"), NormativeModel: ("zscores", "standardize")}
    return [methods for kind, methods in kinds.items() if isinstance(model, kind)]
