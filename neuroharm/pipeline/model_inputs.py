"""Reads a run's inputs for a saved model."""

from contextlib import suppress
from dataclasses import replace

from neuroharm.errors import DataError, NeuroharmError
from neuroharm.loading import load_inputs
from neuroharm.pipeline.config import Config, Source
from neuroharm.plugin.normative import NormativeModel
from neuroharm.readers.measures.wanted import for_regions
from neuroharm.readers.options import ReadOptions
from neuroharm.study import Study


def read_for_model(config: Config, model: NormativeModel) -> tuple[Study, NormativeModel]:
    """The study with the model's regions, and the model once it is sure of the study's sites and codes."""
    study = _read(config.inputs, model) if config.loaded is None else config.loaded
    try:
        return study, model.confirmed_for(study).for_regions_of(study)
    except DataError:
        # A model recognises its own scans by whole sites, so look at those who were not selected too.
        if any(reading.participant_label for _, reading in config.inputs):
            everyone = [(source, replace(reading, participant_label=[])) for source, reading in config.inputs]
            with suppress(NeuroharmError):
                confirmed = model.confirmed_for(_read(everyone, model)).confirmed_for(study)
                return study, confirmed.for_regions_of(study)
        raise


def _read(inputs: list[tuple[Source, ReadOptions]], model: NormativeModel) -> Study:
    def for_model(reading: ReadOptions) -> ReadOptions:
        is_chosen = reading.regions or reading.measure or reading.atlas
        return reading if is_chosen or model.schema_.grid else for_regions(reading, model.schema_.regions)

    return load_inputs([(source, for_model(reading)) for source, reading in inputs])
