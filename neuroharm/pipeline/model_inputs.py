"""Reads a run's inputs for a saved model."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, NeuroharmError, NeuroharmWarning
from neuroharm.loading import load_inputs
from neuroharm.pipeline.config import Config, Source
from neuroharm.plugin.normative import NormativeModel
from neuroharm.readers.audit.quality import flagged_scans
from neuroharm.readers.options import ReadOptions, for_regions
from neuroharm.study import BoolArray, Study

# Beyond this, reading everyone for each job of a cluster would take longer than the jobs.
_MOST_UNSELECTED = 5000


def read_for_model(config: Config, model: NormativeModel) -> tuple[Study, NormativeModel]:
    """The study with the model's regions, and the model once it is sure of the study's sites and codes."""
    study = _read(config.inputs, model) if config.loaded is None else config.loaded
    try:
        return study, model.confirmed_for(study).for_regions_of(study)
    except DataError:
        # A model recognises its own scans by whole sites, so look at those who were not selected too.
        if any(reading.participant_label for _, reading in config.inputs):
            with suppress(NeuroharmError):
                confirmed = model.confirmed_for(_everyone(config, model)).confirmed_for(study)
                return study, confirmed.for_regions_of(study)
        raise


def audit_flags(config: Config, study: Study, model: NormativeModel) -> dict[str, BoolArray]:
    """The audit judges a scan by its site, so it also looks at those who were not selected."""
    if config.inputs and study.grid is None and 0 < study.history.n_unselected <= _MOST_UNSELECTED:
        with suppress(NeuroharmError), warnings.catch_warnings(action="ignore", category=NeuroharmWarning):
            everyone = _everyone(config, model)
            scans = study.exclusions_of(np.arange(len(study)), "")
            found = {
                flag: set(everyone.exclusions_of(rows, "")) for flag, rows in flagged_scans(everyone).items()
            }
            return {flag: np.array([scan in own for scan in scans]) for flag, own in found.items()}
    return flagged_scans(study)


def _everyone(config: Config, model: NormativeModel) -> Study:
    return _read(
        [(source, replace(reading, participant_label=[])) for source, reading in config.inputs], model
    )


def _read(inputs: list[tuple[Source, ReadOptions]], model: NormativeModel) -> Study:
    def for_model(reading: ReadOptions) -> ReadOptions:
        is_chosen = reading.regions or reading.measure or reading.atlas
        return reading if is_chosen or model.schema_.grid else for_regions(reading, model.schema_.regions)

    return load_inputs([(source, for_model(reading)) for source, reading in inputs])
