"""The part that harmonizers and normative models share: fitting on controls, and taking new sites."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.errors import DesignError, NeuroharmWarning, UsageError
from neuroharm.plugin.base import Plugin
from neuroharm.plugin.blame import blamed_on, checked_cells
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.schema import Schema
from neuroharm.study import FloatArray, Study


def as_study(data: Study | pd.DataFrame) -> Study:
    """A DataFrame carries site, group and covariates as named columns, as for ``neuroharm.load``."""
    if isinstance(data, Study):
        return data
    if not isinstance(data, pd.DataFrame):
        raise UsageError(f"Expected a Study or a DataFrame with named columns, not {type(data).__name__}.")
    study = neuroharm.load(data)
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
        self.sites_ = training.site.present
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
        return adapted

    def aligned(self, data: Study | pd.DataFrame) -> Study:
        """``data`` with this model's regions and covariates."""
        if not hasattr(self, "schema_"):
            raise UsageError(f"{name_of(self)} is not fitted yet: call fit first.")
        return self.schema_.align(as_study(data))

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
        return {**super().get_state(), "schema_": self.schema_.to_state()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state({**state, "schema_": Schema.from_state(state["schema_"])})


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
