"""What every normative model knows of change: it learns that from whichever controls have repeat scans."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.plugin.change_norms import NO_REPEATS, Change, ChangeNorms, ScoredScans, why_not_learnable
from neuroharm.plugin.later import Later
from neuroharm.plugin.model import StudyModel, as_study
from neuroharm.plugin.repeats import UNORDERED, count_people, refuse_new_versions, repeated, unordered
from neuroharm.plugin.report.wording import count
from neuroharm.stats.whole_brain import FEWEST_CONTROLS
from neuroharm.study import BoolArray, FloatArray, Study

_NOT_SAVED = "It was saved by a version of neuroharm without change scores."


class _Learnt(NamedTuple):
    norms: tuple[ChangeNorms, ...] = ()
    why_none: str = NO_REPEATS


class ChangeModel(StudyModel):
    """The part of a normative model that scores change. A plugin inherits it, and implements none of it.

    It is learnt when it is first needed or the model is saved, so that a fit in a fold pays nothing for it.
    """

    _change: Later[_Learnt] = Later.of(_Learnt())

    @abstractmethod
    def z(self, data: Study | pd.DataFrame) -> FloatArray: ...

    @property
    def change_norms_(self) -> tuple[ChangeNorms, ...]:
        """From the model's own controls, and from those of each site that it was adapted to later."""
        return self._change.get().norms

    @change_norms_.setter
    def change_norms_(self, norms: tuple[ChangeNorms, ...]) -> None:
        self._change = Later.of(_Learnt(norms))

    def fit(self, data: Study | pd.DataFrame, y: object = None) -> Self:
        study = as_study(data)
        super().fit(study, y)
        self.change_norms_ = ()
        return self._learning_from(study, study.is_control)

    def adapt(self, data: Study | pd.DataFrame) -> Self:
        """A new model that also knows the new sites in ``data``, from their controls."""
        study = self.aligned(data)
        return super().adapt(study)._learning_from(study, study.is_control & ~study.site.is_in(*self.sites_))

    def change_scores(self, visits: Study | pd.DataFrame, *, conditional: bool = False) -> pd.DataFrame:
        """Each scan's z given the person's earlier scans, laid out as :meth:`zscores`. A first scan has none.

        With ``conditional``, each region's z also allows for the change in the other regions.
        """
        change = self.change(visits)
        return self.labelled(change.conditional if conditional else change.z, visits)

    def change_abnormality(self, visits: Study | pd.DataFrame) -> pd.DataFrame:
        """For each scan, ``p_value`` of the whole brain's change, and the ``kind`` that decides it."""
        change, index = self.change(visits), visits.index if isinstance(visits, pd.DataFrame) else None
        return pd.DataFrame({"p_value": change.p_value, "kind": change.kind}, index=index)

    def change(self, visits: Study | pd.DataFrame) -> Change:
        """All the change scores as arrays, with the band of z that the earlier scans lead one to expect."""
        study = self.aligned(visits)
        if not self.change_norms_:
            raise DesignError(
                f"This model has learnt nothing about change. {self._change.get().why_none} Fit it to, or "
                f"adapt it to a site with, {FEWEST_CONTROLS} or more controls with repeat scans."
            )
        everyone = np.ones(len(study), dtype=bool)
        if (lost := unordered(study, everyone)).any():
            if np.array_equal(lost, repeated(study, everyone)):
                raise DesignError(UNORDERED)
            message = (
                f"No change scores for {count(count_people(study, lost), 'person', 'people')}. {UNORDERED}"
            )
            warnings.warn(message, NeuroharmWarning, stacklevel=3)
        refuse_new_versions(study, ~lost)
        change = change_by_site(self.change_norms_, self.scored_scans(study))
        if change.extrapolated.any():
            message = (
                f"For {count(change.extrapolated.sum(), 'scan')}, the time since the scan before lies far "
                "outside the controls' intervals, so the change scores are extrapolated."
            )
            warnings.warn(message, NeuroharmWarning, stacklevel=3)
        return change

    def with_change_norms(self, norms: ChangeNorms) -> Self:
        """A model in which these norms serve their own sites. Nothing changes for the others."""
        model = copy.copy(self)
        others = (other for other in self.change_norms_ if not set(other.sites) <= set(norms.sites))
        model.change_norms_ = (*others, norms)
        return model

    def scored_scans(self, study: Study) -> ScoredScans:
        return ScoredScans(study, self.z(study), ~study.site.is_in(*self.sites_))

    def _learning_from(self, study: Study, controls: BoolArray) -> Self:
        if repeated(study, controls).any():
            self._change = Later(partial(copy.copy(self)._learnt, study, controls & study.has_covariates))
        return self

    def _learnt(self, study: Study, controls: BoolArray) -> _Learnt:
        with warnings.catch_warnings():
            # Whatever is amiss with these scans was said when they were learnt from.
            warnings.simplefilter("ignore", NeuroharmWarning)
            scans = self.scored_scans(self.aligned(study.take(controls)))
        try:
            if reason := why_not_learnable(scans.study, scans.controls):
                raise DesignError(reason)
            return _Learnt((*self.change_norms_, ChangeNorms.learn(scans)))
        except DesignError as error:
            return _Learnt(self.change_norms_, str(error))

    def get_state(self) -> dict[str, Any]:
        norms, why_none = self._change.get()
        return super().get_state() | {
            "change_norms_": [x.to_state() for x in norms],
            "why_no_change_": why_none,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        rest = dict(state)
        norms = tuple(map(ChangeNorms.from_state, rest.pop("change_norms_", ())))
        self._change = Later.of(_Learnt(norms, rest.pop("why_no_change_", _NOT_SAVED)))
        super().set_state(rest)


def change_by_site(norms: Sequence[ChangeNorms], scans: ScoredScans) -> Change:
    """Each scan by the latest norms from its site or, where there are none, by the model's first."""
    chosen = np.zeros(len(scans.study), dtype=np.intp)
    for index, own in enumerate(norms):
        chosen[scans.study.site.is_in(*own.sites)] = index
    first, *others = np.unique(chosen)
    change = norms[first].score(scans)
    for index in others:
        change.put(chosen == index, norms[index].score(scans).take(chosen == index))
    return change
