"""Published norms for a study that has too few controls for its own."""

import warnings

import numpy as np

from neuroharm.plugin import (
    HEAD_SIZE,
    Caution,
    DataError,
    DesignError,
    NeuroharmWarning,
    Study,
    defaults,
    listing,
)
from neuroharm.plugin.model_file import load_model
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import name_of


def stand_in(study: Study, model: NormativeModel, shortage: str) -> tuple[NormativeModel, Caution]:
    """The default pretrained model in place of ``model``, with a note. ``shortage`` says why it is needed."""
    name = defaults.PRETRAINED_NORMS
    remedies = (
        f"{shortage} Name the reference group with --control-label, add controls with --add-input, or score "
        "the study with a saved model (--model)."
    )
    if name_of(model) != defaults.NORMATIVE_MODEL:
        raise DesignError(remedies)
    model = load_model(name)
    if why := _why_not(model, study):
        raise DesignError(f"{remedies} The {name} norms cannot stand in. {why}")
    sample = model.reference_sample_.description
    note = f"{shortage} So it was scored with the {name} norms, which come from {sample}."
    if others := [
        x for x in study.covariates if x not in (*model.schema_.levels, HEAD_SIZE, *model.schema_.optional)
    ]:
        note += f" They do not allow for {listing(others)}."
    return model, Caution(note)


def _why_not(model: NormativeModel, study: Study) -> str | None:
    if not {region.name for region in model.schema_.regions} & set(study.region_names):
        return "They have none of these regions."
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NeuroharmWarning)
        try:
            beyond = model.beyond_limits(model.aligned(study))
        except DataError as error:
            return str(error)
    return next(
        (f"For most scans, {model.why_no_z(x)}." for x, rows in beyond.items() if np.mean(rows) > 0.5), None
    )
