"""The whole-brain scores of a normative model. A plugin inherits them, and need implement nothing."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from neuroharm.errors import DesignError, NeuroharmWarning, listing
from neuroharm.plugin.abnormality import FOLDS, BrainNorms, abnormality_frame, folds_of, require_enough
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.later import Later
from neuroharm.plugin.model import StudyModel, as_study
from neuroharm.stats.whole_brain import Scores
from neuroharm.study import BoolArray, FloatArray, Study
from neuroharm.study.selection import has_unknown_level, people_at_site

_NOT_SAVED = "This model was saved by a version of neuroharm without whole-brain scores. Fit it again."
# Each fold costs a fit, and a large sample loses little by a fifth of its people.
_PEOPLE_FOR_FEWER_FOLDS, _FEWER_FOLDS = 30, 5
# Adapting without a fold adds about 1 / (people x folds) to the variance of z, so large sites need few folds.
_PEOPLE_TIMES_FOLDS, _FEWEST_SITE_FOLDS = 100, 3


class WholeBrainModel(StudyModel):
    """Learns how its controls' z vary together, when that is first needed or the model is saved."""

    _brain: Later[BrainNorms | str] = Later.of(_NOT_SAVED)
    """The norms, or why there are none."""

    @abstractmethod
    def z(self, data: Study | pd.DataFrame) -> FloatArray: ...

    def held_out_z(self, controls: Study) -> FloatArray:
        """The training controls' z from fits without them. A model may know a quicker way to them."""
        is_small = controls.is_first_scan.sum() < _PEOPLE_FOR_FEWER_FOLDS
        fold = folds_of(controls, controls.is_control, FOLDS if is_small else _FEWER_FOLDS)
        z = np.full(controls.values.shape, np.nan)
        for index in np.unique(fold) if np.ptp(fold) else ():
            model = clone(self).fit(controls.take(fold != index))
            rows = (fold == index) & ~has_unknown_level(controls, model.schema_.levels)
            z[rows] = model.z(controls.take(rows))
        return z

    def without_head_size(self, study: Study) -> BoolArray:
        """If the model uses a head size only where there is one, the scans that it scores without."""
        return np.zeros(len(study), dtype=bool)

    @property
    def brain_norms(self) -> BrainNorms:
        if isinstance(norms := self._brain.get(), str):
            raise DesignError(norms)
        return norms

    @brain_norms.setter
    def brain_norms(self, norms: BrainNorms) -> None:
        self._brain = Later.of(norms)

    def conditional_zscores(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """Each region's z given the scan's other regions of that measure, laid out as :meth:`zscores`.

        Totals, such as total grey matter, have none.
        """
        return self.labelled(self._brain_scores(self.aligned(data))[1].conditional, data)

    def abnormality(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """A row per scan. ``p_value`` is the share of healthy people whose whole brain is as unusual.

        It reacts to focal, scattered and overall change, and ``kind`` says which decided it. At a site
        whose controls the model has not seen, it is empty.
        """
        study = self.aligned(data)
        z, scores = self._brain_scores(study)
        frame = abnormality_frame(scores, z, study.region_names, ~study.site.is_in(*self.sites_))
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def _brain_scores(self, study: Study) -> tuple[FloatArray, Scores]:
        norms, z = self.brain_norms, self.z(study)
        self._warn_of_unseen_sites(study)
        return z, norms.scores(study.site, z, self.without_head_size(study))

    def _warn_of_unseen_sites(self, study: Study) -> None:
        if unseen := [
            site for site in study.site.present if site not in (*self.sites_, *self.forgotten_sites_)
        ]:
            message = (
                f"The model has seen no controls from site {listing(unseen)}, so its scores include the "
                "scanner's effect, and have no p-value. Call adapt with that site's controls."
            )
            warnings.warn(message, NeuroharmWarning, stacklevel=4)

    def fit(self, data: Study | pd.DataFrame, y: object = None) -> Self:
        study = as_study(data)
        # So that the copy below does not keep an earlier fit's controls.
        self._brain = Later.of(_NOT_SAVED)
        super().fit(study, y)
        self._brain = Later(partial(_attempt, copy.copy(self)._learn_brains, study))
        return self

    def adapt(self, data: Study | pd.DataFrame) -> Self:
        """A new model that also knows the new sites in ``data``, from their controls."""
        study = self.aligned(data)
        adapted = super().adapt(study)
        adapted._brain = Later(partial(_attempt, copy.copy(self)._learn_site_brains, study))
        return adapted

    def _learn_brains(self, study: Study) -> BrainNorms:
        controls = self.aligned(
            study.take(study.is_control & study.has_covariates & study.site.is_in(*self.sites_))
        )
        require_enough(controls, controls.is_control)
        return BrainNorms.fit(controls, self.held_out_z(controls), controls.is_control)[0]

    def _learn_site_brains(self, study: Study) -> BrainNorms:
        """Each new control is scored by this model adapted to the other folds' controls."""
        norms = self.brain_norms
        controls = study.take(study.is_control & study.has_covariates & ~study.site.is_in(*self.sites_))
        folds = np.ceil(_PEOPLE_TIMES_FOLDS / people_at_site(controls, controls.is_control)).astype(np.intp)
        fold = folds_of(controls, controls.is_control) % folds.clip(_FEWEST_SITE_FOLDS, FOLDS)
        z, falls_back = np.empty(controls.values.shape), np.empty(len(controls), dtype=bool)
        for index in np.unique(fold):
            model, scans = self, controls.take(fold == index)
            others = (fold != index) & controls.site.is_in(*scans.site.present)
            with suppress(DesignError):
                model = self.adapt(controls.take(others)) if others.any() else self
            z[fold == index], falls_back[fold == index] = model.z(scans), model.without_head_size(scans)
        return norms.with_sites(controls, z, controls.is_control, falls_back)[0]

    def shareable(self) -> Self:
        model = super().shareable()
        if model is not self:
            with suppress(DesignError):
                model.brain_norms = self.brain_norms.without_sites(model.forgotten_sites_)
        return model

    def get_state(self) -> dict[str, Any]:
        norms = self._brain.get()
        return super().get_state() | {"brain_norms": norms if isinstance(norms, str) else norms.to_state()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state({name: value for name, value in state.items() if name != "brain_norms"})
        norms = state.get("brain_norms", _NOT_SAVED)
        self._brain = Later.of(norms if isinstance(norms, str) else BrainNorms.from_state(norms))


def _attempt(learn: Callable[[Study], BrainNorms], study: Study) -> BrainNorms | str:
    with warnings.catch_warnings():
        # Whatever is amiss with these scans was said when the model learnt from them.
        warnings.simplefilter("ignore", NeuroharmWarning)
        try:
            return learn(study)
        except DesignError as error:
            return f"This model learnt no whole-brain scores. {error}"
