"""The part that harmonizers and normative models share: fitting on controls, and taking new sites."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from neuroharm.display import Summarised
from neuroharm.errors import (
    DataError,
    DesignError,
    NeuroharmWarning,
    NoInputError,
    UsageError,
    count,
    listing,
    suggestion,
)
from neuroharm.keywords import in_keywords
from neuroharm.plugin.base import Plugin
from neuroharm.plugin.blame import blamed_on, checked_cells
from neuroharm.plugin.namesakes import (
    SiteRecord,
    are_same_scans,
    is_generic,
    plain_offset,
    refuse_doubts,
    sampled_regions,
    site_records,
)
from neuroharm.plugin.reference import ReferenceSample
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.saved_codes import saved_codes, unconfirmed_columns
from neuroharm.plugin.schema import Schema
from neuroharm.plugin.site_privacy import rare_levels
from neuroharm.readers.frames import read_by_roles
from neuroharm.readers.loading import read_study
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, SEX, BoolArray, FloatArray, Study
from neuroharm.study.history import Question
from neuroharm.study.privacy import FEWEST_DESCRIBED
from neuroharm.study.roles import merged_roles
from neuroharm.study.sessions import PER_YEAR

# Raw values also move with the people's ages, so they must lie further off than z must.
_PLAIN_RAW_OFFSET = 1.0
# What a file of format 1 is taken to have learnt each site from.
_PEOPLE_UNRECORDED = 10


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
    for reason, n in cells.items():
        warnings.warn(
            f"{count(n, 'value counts', 'values count')} as missing: {reason}.",
            NeuroharmWarning,
            stacklevel=4,
        )
    return study


class StudyModel(Summarised, Plugin, ABC):
    """A model of controls' measures. Implement :meth:`learn`; callers use :meth:`fit`."""

    schema_: Schema
    sites_: tuple[str, ...]
    """The sites that the model was fitted or adapted to."""
    reference_sample_: ReferenceSample
    site_records_: dict[str, SiteRecord]
    """Summaries by which a saved model recognises its own scans, and notices a namesake."""
    small_sites_: tuple[str, ...] = ()
    """The sites that gave it fewer than five controls."""
    forgotten_sites_: tuple[str, ...] = ()
    """The small sites that its file left out."""
    rare_levels_: tuple[str, ...] = ()
    """The levels of covariates that two to four of its training people have, such as ``sex O``."""
    is_tiny_: bool = False
    """Whether it was fitted to fewer than five people in all."""

    # A model from a file has yet to be sure of these. One that was fitted in this process has no doubts.
    _unconfirmed_sites: tuple[str, ...] = ()
    _unconfirmed_sex: bool = False
    _unconfirmed_columns: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return Summarised.__repr__(self) if hasattr(self, "schema_") else Plugin.__repr__(self)

    def _summary(self) -> tuple[str, dict[str, str]]:
        if not hasattr(self, "schema_"):
            return Plugin.__repr__(self), {"Fitted": "not yet"}
        lines = {
            "Covariates": ", ".join(self.schema_.levels) or "none",
            "Reference": self.reference_sample_.description,
            "Sites": listing(self.sites_, most=10) or "none by name",
            "Regions": count(len(self.schema_.regions), "region"),
        }
        return f"Fitted {Plugin.__repr__(self)}", lines

    @abstractmethod
    def learn(self, study: Study) -> None:
        """Learn from training controls. Their covariates are complete; their cells may be NaN."""

    def learn_sites(self, study: Study) -> None:
        """Add the sites of these controls, all new, and change nothing for the others."""
        raise DesignError(f"{name_of(self)} cannot take new sites: fit it again with them.")

    def drop_sites(self, keep: BoolArray) -> None:
        """Forget all that was learnt of the other ``sites_``, and take them out of ``sites_``.

        It is called on a shallow copy before saving, so replace arrays and do not change them in place.
        A model that keeps nothing by site need not implement it.
        """

    def shareable(self) -> Self:
        """This model as its file has it: without the sites whose few controls it would give away."""
        if self.holds_participant_data:
            return self
        if self.is_tiny_:
            raise DesignError(
                f"It learnt from under {FEWEST_DESCRIBED} people, whom its file would give away."
            )
        keep = np.array([site not in self.small_sites_ for site in self.sites_], dtype=bool)
        if keep.all():
            return self
        model = copy.copy(self)
        with blamed_on(self):
            model.drop_sites(keep)
        model.forgotten_sites_ += tuple(site for site in self.sites_ if site not in model.sites_)
        return model

    def saving_notes(self, known: Iterable[str]) -> list[str]:
        """For a :meth:`shareable` model: which of the ``known`` sites it lacks, and what it cannot hide."""
        notes = [why] if (why := self.why_unseen(known)) else []
        if self.rare_levels_ and not self.holds_participant_data:
            notes.append(
                f"Under {FEWEST_DESCRIBED} controls have {listing(self.rare_levels_)}, and the model's file "
                "holds roughly their mean. Before you share the file, merge such a level with another, or "
                "leave its scans out, and fit again."
            )
        return notes

    def why_unseen(self, sites: Iterable[str]) -> str | None:
        """With the remedy, if any of these sites is one that the model's file left out."""
        if not (forgotten := [site for site in sites if site in self.forgotten_sites_]):
            return None
        can_adapt = type(self).learn_sites is not StudyModel.learn_sites
        remedy = (
            "To learn it again, adapt the loaded model on those controls, or" if can_adapt else "To keep it,"
        )
        return (
            f"The model's file leaves out site {listing(forgotten)}, since what was learnt from under "
            f"{FEWEST_DESCRIBED} controls would give their values away. {remedy} run the group level with "
            "--save-training-data (in Python, save_model(model, path, keep_small_sites=True))."
        )

    @property
    def uses_diagnosis(self) -> bool:
        """Whether ``learn`` gets patients too. Then the model's output never feeds a classifier."""
        return False

    @in_keywords
    def fit(self, data: Study | pd.DataFrame, y: object = None) -> Self:
        """Fit on the controls. ``y`` is ignored: the ``group`` column says who they are."""
        study = as_study(data)
        study.check_answered()
        training = _complete(study if self.uses_diagnosis else study.controls())
        self.schema_ = Schema.of(training)
        self.sites_, self.reference_sample_ = training.site.present, ReferenceSample.of(training)
        self.site_records_ = site_records(training)
        self.small_sites_, self.forgotten_sites_ = _small_sites(training), ()
        self.rare_levels_ = rare_levels(training)
        self.is_tiny_ = bool(training.is_first_scan.sum() < FEWEST_DESCRIBED)
        self._unconfirmed_sites, self._unconfirmed_sex, self._unconfirmed_columns = (), False, frozenset()
        with blamed_on(self):
            self.learn(training)
        return self

    @in_keywords
    def adapt(self, data: Study | pd.DataFrame) -> Self:
        """A new model that also knows the new sites in ``data``, from their controls."""
        study = self.aligned(data)
        study.check_answered()
        is_new = ~study.site.is_in(*self.sites_)
        if not is_new.any():
            raise DesignError(
                f"The model already knows every site here ({', '.join(study.site.present)}), so there is "
                "nothing to adapt. If this is another scanner, give it a name of its own in the site column."
            )
        controls = self._adaptable(_complete(study.take(is_new & study.is_control)))
        if controls.is_assumed_control.any():
            message = (
                "These scans have no groups, so adapt takes them all for controls. If any are patients, "
                "their disease is learnt as the site's effect, and hidden. Add a group column, or read them "
                "with neuroharm.load(data, all_controls=True)."
            )
            warnings.warn(message, NeuroharmWarning, stacklevel=2)
        adapted = copy.deepcopy(self, {id(self.schema_): self.schema_})
        with blamed_on(self):
            adapted.learn_sites(controls)
        adapted.sites_ = (*self.sites_, *controls.site.present)
        adapted.reference_sample_ = self.reference_sample_.joined(controls)
        adapted.site_records_ = self.site_records_ | site_records(controls)
        learnt = controls.site.present
        adapted.small_sites_ = (*(s for s in self.small_sites_ if s not in learnt), *_small_sites(controls))
        adapted.forgotten_sites_ = tuple(site for site in self.forgotten_sites_ if site not in learnt)
        adapted.schema_ = replace(self.schema_, roles=merged_roles(self.schema_.roles, study.roles))
        # These controls have just passed that check.
        adapted._unconfirmed_sex = False
        return adapted

    def _adaptable(self, controls: Study) -> Study:
        """Those of a new site's controls that it can be learnt from."""
        return controls

    @in_keywords
    def aligned(self, data: Study | pd.DataFrame) -> Study:
        """``data`` with this model's regions and covariates."""
        if not hasattr(self, "schema_"):
            raise UsageError(f"{name_of(self)} is not fitted yet: call fit first.")
        given = as_study(data, self._read)
        given.check_answered(controls=False)
        study = self.schema_.align(given)
        # Scans that already have the model's own regions are part of a study that was checked as a whole.
        return study if given.regions is self.schema_.regions else self._refuse_doubts(study, data)

    def doubting(
        self, same_sites: Iterable[object] = (), same_sex_codes: bool = False, same_codes: Iterable[str] = ()
    ) -> Self:
        """This model as it comes from a file: it checks that new scans' sites and codes are its own."""
        same = [str(site) for site in same_sites]
        for site in same:
            if site not in self.sites_:
                raise UsageError(f"The model knows no site {site!r}. {suggestion(site, self.sites_)}")
        model = copy.copy(self)
        model._unconfirmed_sites = tuple(site for site in self.sites_ if site not in same)
        model._unconfirmed_sex = not same_sex_codes
        model._unconfirmed_columns = unconfirmed_columns(self.schema_.roles, [*same_codes], same_sex_codes)
        return model

    def confirmed_for(self, data: Study | pd.DataFrame) -> Self:
        """This model for any part of ``data``, which is checked here, once and as a whole."""
        with warnings.catch_warnings():
            # Scoring the scans will give these again.
            warnings.simplefilter("ignore", NeuroharmWarning)
            present = self.aligned(data).site.present
        model = copy.copy(self)
        model._unconfirmed_sites = tuple(site for site in self._unconfirmed_sites if site not in present)
        model._unconfirmed_sex = False
        return model

    def _own_sites(self, study: Study) -> set[str]:
        """The sites at which these controls are just those that the model learnt from."""
        records = site_records(study)
        shared = records.keys() & self.site_records_.keys()
        own = {site for site in shared if are_same_scans(self.site_records_[site], records[site])}
        # A site that is too small for a record is vouched for by the rest of its data set.
        datasets = study.factor("dataset")
        beside = study.site[datasets.is_in(*datasets[study.site.is_in(*own)].present)].present
        return own | {s for s in beside if s in self.sites_ and s not in {*self.site_records_, *records}}

    def _refuse_doubts(self, study: Study, data: Study | pd.DataFrame) -> Study:
        """``study``, with an open question if only its controls are in doubt: scoring needs no groups."""
        sites = [site for site in study.site.present if site in self._unconfirmed_sites]
        sexes = (self.schema_.levels.get(SEX) or ()) if self._unconfirmed_sex else ()
        codes = [level for level in sexes if level not in ("F", "M", "O")]
        frame = data if isinstance(data, pd.DataFrame) else None
        saved = (
            [] if frame is None else list(saved_codes(frame, self.schema_.roles, self._unconfirmed_columns))
        )
        if not (sites or codes or saved):
            return study
        own = self._own_sites(study)
        sites = [site for site in sites if site not in own]
        recoded = set() if frame is None else self._recoded_numbers(frame)
        generic = [site for site in sites if is_generic(site) or site in recoded]
        offsets = {site: self._plain_offset(study, site) for site in sites if site not in generic}
        datasets = study.factor("dataset")
        if datasets[study.site.is_in(*own)].present == datasets.present:
            codes, saved = [], []
        misfits = {site: offset for site, offset in offsets.items() if offset}
        later = [column for column in saved if column.is_group and not self.uses_diagnosis]
        refuse_doubts(generic, misfits, codes, [column.question for column in saved if column not in later])
        if not later:
            return study
        questions = (*study.history.questions, *(Question("group", column.question) for column in later))
        return replace(
            study, is_assumed_control=study.is_control, history=replace(study.history, questions=questions)
        )

    def _recoded_numbers(self, frame: pd.DataFrame) -> set[str]:
        """The names that the training scans' recoding gives to this table's numbered sites."""
        columns = {key_of(str(name)): cells for name, cells in frame.items()}
        return {
            new
            for column, reading in self.schema_.roles.items()
            if reading.get("site_column") and key_of(column) in columns
            for old, new in (reading.get("recode") or {}).items()
            if is_generic(old) and not columns[key_of(column)].eq(new).any()
        }

    def _plain_offset(self, study: Study, site: str) -> float | None:
        """How far this site's controls lie from the model's site of that name, if they plainly do not fit."""
        stated = study.is_control & ~study.is_assumed_control & study.has_covariates
        controls = study.take(study.first_scans(stated & study.site.is_in(site)))
        record = self.site_records_.get(site)
        if len(controls) < FEWEST_DESCRIBED or not (found := self._misfit(controls, record)):
            return None
        return plain_offset(found[0], record.people if record else _PEOPLE_UNRECORDED, found[1])

    def _misfit(self, controls: Study, record: SiteRecord | None) -> tuple[FloatArray, float] | None:
        """These controls' distances from their site's norm in SDs, and the least offset worth a question."""
        if record is None:
            return None
        with np.errstate(all="ignore"):
            return (sampled_regions(controls.values) - record.means) / record.sd, _PLAIN_RAW_OFFSET

    def _read(self, frame: pd.DataFrame, measured: bool = True) -> Study:
        regions = () if self.schema_.grid else self.schema_.regions
        study = read_by_roles(frame, self.schema_.roles, self.schema_.levels, measured, regions)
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
        study = self.aligned(data)
        study = self.schema_.blinded(study)
        complete = study.has_covariates
        usable = study if complete.all() else study.take(complete)
        if usable is not study:
            lacking = count(int(np.sum(~complete)), "scan")
            message = f"Rows that lack a site or a covariate are left empty: {lacking}."
            warnings.warn(message, NeuroharmWarning, stacklevel=3)
        if not len(usable):
            return np.full(study.values.shape, np.nan)
        with blamed_on(self):
            computed = checked_cells(self, compute(usable), usable)
        if self.forgotten_sites_ and (why := self.why_unseen(usable.site.present)):
            message = f"{why} Until then, its scores include the scanner's effect."
            warnings.warn(message, NeuroharmWarning, stacklevel=3)
        if usable is study:
            return computed
        cells = np.full(study.values.shape, np.nan)
        cells[complete] = computed
        return cells

    def labelled(self, cells: FloatArray, data: Study | pd.DataFrame) -> pd.DataFrame:
        index = data.index if isinstance(data, pd.DataFrame) else None
        names = [region.name for region in self.schema_.regions]
        frame = pd.DataFrame(cells, index=index, columns=names, copy=not cells.flags.writeable)
        return frame.loc[:, self._offered(data)] if self.schema_.is_partial else frame

    def _offered(self, data: Study | pd.DataFrame) -> BoolArray:
        """Which of the model's regions ``data`` has. A table of covariates alone asks for them all."""
        names = pd.Index([region.name for region in self.schema_.regions])
        with warnings.catch_warnings(), suppress(DataError, NoInputError):
            # Scoring these scans has given the warnings already.
            warnings.simplefilter("ignore", NeuroharmWarning)
            study = as_study(data, self._read)
            if (offered := names.isin(study.region_names) & ~self.schema_.namesakes_in(study)).any():
                return offered
        return np.ones(len(names), dtype=bool)

    def get_state(self) -> dict[str, Any]:
        own = {"schema_": self.schema_.to_state(), "reference_sample_": self.reference_sample_._asdict()}
        records = {site: record._asdict() for site, record in self.site_records_.items()}
        return super().get_state() | own | {"site_records_": records}

    def set_state(self, state: Mapping[str, Any]) -> None:
        schema, sample = Schema.from_state(state["schema_"]), ReferenceSample(**state["reference_sample_"])
        records = {site: SiteRecord(**record) for site, record in state["site_records_"].items()}
        super().set_state({**state, "schema_": schema, "reference_sample_": sample, "site_records_": records})


def _small_sites(study: Study) -> tuple[str, ...]:
    people = study.site[study.first_scans(study.is_control, per_site=True)].counts
    return tuple(site for site, n in zip(study.site.levels, people, strict=True) if 0 < n < FEWEST_DESCRIBED)


def _complete(controls: Study) -> Study:
    complete = controls.has_covariates
    if not complete.any():
        raise DesignError(
            "There are no controls with a site and every covariate to learn from. "
            "Name the reference group with --control-label."
        )
    if complete.all():
        return controls
    lacking = count(int(np.sum(~complete)), "scan")
    message = f"Rows that lack a site or a covariate were not learnt from: {lacking}."
    warnings.warn(message, NeuroharmWarning, stacklevel=3)
    return controls.take(complete)
