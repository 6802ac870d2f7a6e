"""Each person's scans in time order. It is decided once, for a whole study, and its slices inherit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from neuroharm.errors import UsageError, listing
from neuroharm.regions.names import key_of
from neuroharm.study.columns import AGE, BoolArray, Column, Factor, FloatArray, IntArray, as_factor, read_only
from neuroharm.study.sessions import ORIGIN, meaning_of, years_of

if TYPE_CHECKING:
    from neuroharm.study.study import Study

DATE_KEYS = (
    "acqtime", "acqdate", "acquisitiondatetime", "acquisitiondate", "scandate", "mridate", "dateofscan",
    "studydate", "examdate", "sessiondate", "visitdate", "interviewdate", "date",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Visits:
    rank: IntArray
    """Each scan's place among its person's, from 0."""
    moment: IntArray
    """The same, but equal for scans that only the alphabet puts in order."""
    clocks: FloatArray
    """Scans x 2: years since the person's earliest date, and since their lowest age."""
    session_order: tuple[str, ...] = ()

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> Self:
        return type(self)(self.rank[rows], self.moment[rows], self.clocks[rows], self.session_order)


def order_visits(study: "Study", session_order: Sequence[str] = ()) -> Visits:
    """By ``session_order``, date, age, then the meaning of names: each where all a person's scans have it."""
    rank, moment = np.zeros((2, len(study)), dtype=np.intp)
    clocks = np.zeros((len(study), 2))
    rows = np.flatnonzero(np.bincount(study.person)[study.person] > 1)
    if len(rows):
        person, session, age = study.person[rows], study.factor("session_id")[rows], study.columns.get(AGE)
        names = zip(study.factor("participant_id")[rows].labels, session.labels, strict=True)
        meanings = (meaning_of((name or "").removeprefix(f"{who}_")) for who, name in names)
        keys = pd.DataFrame(meanings, columns=["scale", "place", "run"])
        scales = keys["scale"].where(keys["scale"] != ORIGIN).groupby(person).transform("nunique")
        keys["place"] = keys["place"].where(scales <= 1)
        # Runs say nothing about the order of different sessions.
        keys["run"] = keys["run"].where(keys["place"].notna())
        keys["listed"] = _places_in(session_order, session, person)
        keys["date"] = _dates({name: column[rows] for name, column in study.columns.items()}, person)
        keys["age"] = age[rows] if isinstance(age, np.ndarray) else np.nan
        times, keys = keys[["date", "age"]], keys[["listed", "date", "age", "place", "run"]]
        clocks[rows] = times - times.groupby(person).transform("min")
        timing = keys.mask(keys.isna().groupby(person).transform("any"), 0).to_numpy()
        # Scans without sessions differ only in their values, and the order of rows must not decide.
        alphabet = session.codes, study.site.codes[rows], np.nansum(study.values[rows], axis=1)
        moment[rows], rank[rows] = _ranks(person, timing), _ranks(person, timing, *alphabet)
    return Visits(rank, moment, read_only(clocks), tuple(session_order))


def is_named(session: str, name: str) -> bool:
    """Whether a user's ``name`` means this session, or the one of which it is a run."""
    session, name = (text.casefold().removeprefix("ses-") for text in (session, name))
    return name in (session, session.partition("_run-")[0])


def _places_in(order: Sequence[str], session: Factor, person: IntArray) -> FloatArray:
    if not order:
        return np.full(len(session), np.nan)
    listed = (
        next((i for i, x in enumerate(order) if is_named(level, x)), np.nan) for level in session.levels
    )
    # A scan without a session cannot be listed, and counts as the first.
    places = np.array([*listed, -1.0])[session.codes]
    is_repeat = pd.Series(session.codes).groupby(person).transform("nunique").to_numpy() > 1
    if omitted := session[np.isnan(places) & is_repeat].present:
        raise UsageError(f"--session-order omits {listing(omitted)}. List every session of the repeat scans.")
    return places


def _dates(columns: Mapping[str, Column], person: IntArray) -> FloatArray:
    """Each data set's dates are read apart, from its first column that tells some person's scans apart."""
    by_key = {key_of(name): column for name, column in columns.items()}
    dataset, dates = as_factor(columns["dataset"]).codes, np.full(len(person), np.nan)
    for rows in (dataset == code for code in np.unique(dataset)):
        for key in (key for key in (*DATE_KEYS, "sessionid") if key in by_key):
            years = years_of(as_factor(by_key[key][rows]))
            if (pd.Series(years).groupby(person[rows]).nunique() > 1).any():
                dates[rows] = years
                break
    return dates


def _ranks(person: IntArray, *keys: FloatArray | IntArray) -> IntArray:
    overall = np.unique(np.column_stack([person, *keys]), axis=0, return_inverse=True)[1].ravel()
    return overall - pd.Series(overall).groupby(person).transform("min").to_numpy()
