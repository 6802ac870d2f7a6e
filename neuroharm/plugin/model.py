"""The part that harmonizers and normative models share: fitting on controls, and taking new sites."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, DesignError, NeuroharmWarning, UsageError
from neuroharm.plugin.base import Plugin
from neuroharm.plugin.blame import blamed_on, checked_cells
from neuroharm.plugin.reference import ReferenceSample
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.schema import Schema
from neuroharm.readers.frames import read_by_roles
from neuroharm.readers.loading import read_study
from neuroharm.readers.options import ReadOptions
from neuroharm.study import AGE, FloatArray, Study
from neuroharm.study.roles import merged_roles
from neuroharm.study.sessions import PER_YEAR


def _read_afresh(frame: pd.DataFrame) -> Study:
    return read_study([(frame, ReadOptions())])


def as_study(data: Study | pd.DataFrame, read: Callable[[pd.DataFrame], Study] = _read_afresh) -> Study:
    """``data`` as a study. By default a DataFrame is read as by ``neuroharm.load``."""
    if isinstance(data, Study):
        return data
    if not isinstance(data, pd.DataFrame):
        raise UsageError(f"Expected a Study or a DataFrame with named columns, not {type(data).__name__}.")
    study = read(data)
    if len(study) != len(data):
        reason = next(entry.reason for entry in study.history.exclusions if entry.region is None)
        raise UsageError(f"Not every row of the DataFrame is a usable scan: {reason}")
    cells = Counter(entry.reason for entry in study.history.exclusions if entry.participant_id)
    for reason, count in cells.items():
        warnings.warn(f"{count} value(s) count as missing: {reason}.", NeuroharmWarning, stacklevel=4)
    return study


class StudyModel(Plugin, ABC):
    """A model of controls' measures. Implement :meth:`learn`; callers use :meth:`fit`."""

    schema_: Schema
    sites_: tuple[str, ...]
    """The sites that the model was fitted or adapted to."""
    reference_sample_: ReferenceSample

    @abstractmethod
    def learn(self, study: Study) -> None:
        """Learn from training controls. Their covariates are complete; their cells may be NaN."""

    def learn_sites(self, study: Study) -> None:
        """Add the sites of these controls, all new, and change nothing for the others."""
        raise DesignError(f"{name_of(self)} cannot take new sites: fit it again with them.")

    @property
    def uses_diagnosis(self) -> bool:
        """Whether ``learn`` gets patients too. Then the model's output never feeds a classifier."""
        return False

    def fit(self, data: Study | pd.DataFrame, y: object = None) -> Self:
        """Fit on the controls. ``y`` is ignored: the ``group`` column says who they are."""
        study = as_study(data)
        training = _complete(study if self.uses_diagnosis else study.controls())
        self.schema_ = Schema.of(training)
        self.sites_, self.reference_sample_ = training.site.present, ReferenceSample.of(training)
        with blamed_on(self):
            self.learn(training)
        return self

    def adapt(self, data: Study | pd.DataFrame) -> Self:
        """A new model that also knows the new sites in ``data``, from their controls."""
        study = self.aligned(data)
        is_new = ~study.site.is_in(*self.sites_)
        if not is_new.any():
            raise DesignError(
                f"The model already knows every site here ({', '.join(study.site.present)}), so there is "
                "nothing to adapt. If this is another scanner, give it a name of its own in the site column."
            )
        controls = _complete(study.take(is_new & study.is_control))
        adapted = copy.deepcopy(self, {id(self.schema_): self.schema_})
        with blamed_on(self):
            adapted.learn_sites(controls)
        adapted.sites_ = (*self.sites_, *controls.site.present)
        adapted.reference_sample_ = self.reference_sample_.joined(ReferenceSample.of(controls))
        adapted.schema_ = replace(self.schema_, roles=merged_roles(self.schema_.roles, study.roles))
        return adapted

    def aligned(self, data: Study | pd.DataFrame) -> Study:
        """``data`` with this model's regions and covariates."""
        if not hasattr(self, "schema_"):
            raise UsageError(f"{name_of(self)} is not fitted yet: call fit first.")
        return self.schema_.align(as_study(data, self._read))

    def _read(self, frame: pd.DataFrame, measured: bool = True) -> Study:
        study = read_by_roles(frame, self.schema_.roles, self.schema_.levels, measured)
        for column, options in study.roles.items():
            if (unit := options.get("age_unit")) and (span := self.reference_sample_.ages):
                # The column's name does not give the unit, so another table may have it in years.
                age = pd.Series(study.numbers(AGE)).median()
                if AGE in self.schema_.levels and age < span[0] <= age * PER_YEAR[unit[0]] <= span[1]:
                    raise DataError(
                        f"The model read column {column!r} in {unit}, but these ages seem to be in years. "
                        "Read the table with neuroharm.load, and give its age_unit."
                    )
        return study

    def cells(self, compute: Callable[[Study], FloatArray], data: Study | pd.DataFrame) -> FloatArray:
        """Run one of the plugin's scans x regions methods on blinded scans, and check what it returns."""
        study = self.aligned(data).blinded()
        complete = study.has_covariates
        usable = study if complete.all() else study.take(complete)
        if usable is not study:
            message = f"{np.sum(~complete)} scan(s) lack a site or a covariate, so their rows are empty."
            warnings.warn(message, NeuroharmWarning, stacklevel=3)
        if not len(usable):
            return np.full(study.values.shape, np.nan)
        with blamed_on(self):
            computed = checked_cells(self, compute(usable), usable)
        if usable is study:
            return computed
        cells = np.full(study.values.shape, np.nan)
        cells[complete] = computed
        return cells

    def labelled(self, cells: FloatArray, data: Study | pd.DataFrame) -> pd.DataFrame:
        index = data.index if isinstance(data, pd.DataFrame) else None
        names = [region.name for region in self.schema_.regions]
        return pd.DataFrame(cells, index=index, columns=names, copy=not cells.flags.writeable)

    def get_state(self) -> dict[str, Any]:
        own = {"schema_": self.schema_.to_state(), "reference_sample_": self.reference_sample_._asdict()}
        return super().get_state() | own

    def set_state(self, state: Mapping[str, Any]) -> None:
        schema, sample = Schema.from_state(state["schema_"]), ReferenceSample(**state["reference_sample_"])
        super().set_state({**state, "schema_": schema, "reference_sample_": sample})


def _complete(controls: Study) -> Study:
    complete = controls.has_covariates
    if not complete.any():
        raise DesignError(
            "There are no controls with a site and every covariate to learn from. "
            "Name the reference group with --control-label."
        )
    if complete.all():
        return controls
    message = f"{np.sum(~complete)} scan(s) lack a site or a covariate and were not learnt from."
    warnings.warn(message, NeuroharmWarning, stacklevel=3)
    return controls.take(complete)
