"""``Study``: scans x regions, who each scan is, and what each region is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd

from neuroharm.display import Summarised
from neuroharm.errors import DataError, DesignError, UsageError, count, listing, suggestion
from neuroharm.regions.names import describe_regions, key_of
from neuroharm.regions.region import Region
from neuroharm.study.columns import (
    AGE,
    EULER,
    FAMILY,
    HEAD_SIZE,
    IDENTITY,
    SEX,
    VERSION,
    BoolArray,
    Column,
    Factor,
    FloatArray,
    IntArray,
    as_column,
    as_factor,
    is_missing,
    read_only,
)
from neuroharm.study.grid import VoxelGrid
from neuroharm.study.history import Exclusion, History
from neuroharm.study.roles import Roles
from neuroharm.study.visits import DATE_KEYS, Visits, is_named, order_visits

_UNORDERED = cast(Visits, None)
_ALL_STATED = cast(BoolArray, None)


class Block(NamedTuple):
    """Regions that share their covariates."""

    regions: IntArray
    covariates: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Summarised):
    """An immutable table of measures. ``neuroharm.load`` makes one from files or a DataFrame."""

    values: FloatArray
    """Scans x regions. NaN is missing."""
    regions: tuple[Region, ...]
    columns: Mapping[str, Column]
    """The five factors of ``IDENTITY``, the covariates, and whatever else was read about each scan."""
    is_control: BoolArray
    covariates: tuple[str, ...] = ()
    size_covariate: str | None = None
    """The covariate, if any, that applies to volumes and areas alone."""
    grid: VoxelGrid | None = None
    history: History = field(default_factory=History)
    roles: Roles = field(default_factory=dict)
    visits: Visits = _UNORDERED
    is_assumed_control: BoolArray = _ALL_STATED
    """The scans that count as controls only because nothing gives their group."""

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.is_control), len(self.regions)):
            raise DataError(
                f"The values have shape {self.values.shape}, but the study has {len(self.is_control)} scans "
                f"and {len(self.regions)} regions."
            )
        object.__setattr__(self, "values", read_only(self.values))
        object.__setattr__(self, "is_control", read_only(self.is_control))
        if self.is_assumed_control is _ALL_STATED:
            object.__setattr__(self, "is_assumed_control", np.zeros(len(self), dtype=bool))
        object.__setattr__(self, "is_assumed_control", read_only(self.is_assumed_control))
        if self.visits is _UNORDERED:
            columns = {**self.columns, FAMILY: self._family_ids()} if FAMILY in self.columns else self.columns
            fixed = {name: c if isinstance(c, Factor) else read_only(c) for name, c in columns.items()}
            object.__setattr__(self, "columns", fixed)
            object.__setattr__(self, "visits", order_visits(self))

    @classmethod
    def build(
        cls,
        values: FloatArray,
        regions: Sequence[Region] | Sequence[str] | VoxelGrid,
        scans: pd.DataFrame | None = None,
        *,
        covariates: Sequence[str] | None = None,
        control_labels: Iterable[str] = ("control",),
        session_order: Sequence[str] = (),
    ) -> Self:
        """Assemble clean arrays, with no guessing. ``scans`` uses the names of ``measures.tsv``.

        Without a ``site`` column each data set is one site; without ``group`` everyone is a control.
        The default covariates are age, sex and (for volumes and areas) eTIV, where ``scans`` has them.
        """
        scans = pd.DataFrame(index=range(len(values))) if scans is None else scans
        n = len(scans)
        grid = regions if isinstance(regions, VoxelGrid) else None
        if isinstance(regions, VoxelGrid):
            regions = regions.regions()
        elif all(isinstance(region, str) for region in regions):
            regions = describe_regions(cast(Sequence[str], regions))
        regions = tuple(cast(Sequence[Region], regions))

        columns: dict[str, Column] = {
            name: Factor.of(scans[name]) if name in IDENTITY else as_column(scans[name]) for name in scans
        }
        if "participant_id" not in columns:
            columns["participant_id"] = Factor.of(f"row-{row + 1:0{len(str(n))}}" for row in range(n))
        columns.setdefault("session_id", Factor.constant(None, n))
        columns.setdefault("dataset", Factor.constant("study", n))
        columns.setdefault("site", columns["dataset"])
        columns.setdefault("group", Factor.constant("control", n))

        size_covariate = None
        if covariates is None:
            covariates = [name for name in (AGE, SEX) if name in columns]
            if HEAD_SIZE in columns and any(region.scales_with_head for region in regions):
                covariates, size_covariate = [*covariates, HEAD_SIZE], HEAD_SIZE
        is_control = cast(Factor, columns["group"]).is_in(*control_labels)
        values = np.array(values, dtype=np.float64, order="C")
        study = cls(values, regions, columns, is_control, tuple(covariates), size_covariate, grid)
        study = study if "group" in scans else replace(study, is_assumed_control=is_control)
        return study.with_session_order(session_order) if session_order else study

    def __len__(self) -> int:
        return len(self.values)

    def _summary(self) -> tuple[str, dict[str, str]]:
        lines = {
            "Groups": self.group.sizes(),
            "Controls": listing(self.group[self.is_control].present),
            "Sites": self.site.sizes(),
            "Covariates": ", ".join(self.covariates) or "none",
            "Regions": "" if self.grid else listing(self.region_names, most=4),
            "Other columns": listing(self.clinical, most=10),
            "History": (
                f"{count(len(self.history.notes), 'note')}, "
                f"{count(len(self.history.exclusions), 'exclusion')}"
            ),
        }
        return f"Study: {count(len(self), 'scan')} x {count(len(self.regions), 'region')}", lines

    def factor(self, name: str) -> Factor:
        column = self.columns[name]
        if not isinstance(column, Factor):
            raise DataError(f"Column {name!r} holds numbers where categories are needed.")
        return column

    def numbers(self, name: str) -> FloatArray:
        column = self.columns[name]
        if isinstance(column, Factor):
            raise DataError(f"Column {name!r} holds categories where numbers are needed.")
        return column

    @property
    def site(self) -> Factor:
        return self.factor("site")

    @property
    def group(self) -> Factor:
        return self.factor("group")

    @cached_property
    def person(self) -> IntArray:
        """A number per person, from 0, in the order of (data set, id): the same for any order of rows."""
        participant, dataset = self.factor("participant_id"), self.factor("dataset")
        key = (dataset.codes + 1) * (len(participant.levels) + 1) + participant.codes
        return read_only(np.unique(key, return_inverse=True)[1])

    @cached_property
    def family(self) -> IntArray:
        """A number per family, from 0, for any order of rows. Someone without a family id is one alone."""
        if FAMILY not in self.columns:
            return self.person
        ids = self._family_ids().codes
        key = np.column_stack([self.factor("dataset").codes, ids, np.where(ids < 0, self.person, 0)])
        return read_only(np.unique(key, axis=0, return_inverse=True)[1].ravel())

    def _family_ids(self) -> Factor:
        """The family ids, with each person's given to all their scans."""
        ids, own = as_factor(self.columns[FAMILY]), np.full(len(self), -1)
        np.maximum.at(own, self.person, ids.codes)
        for who in self.factor("participant_id")[(ids.codes >= 0) & (ids.codes != own[self.person])].present:
            raise DataError(f"{who} has two family ids. Correct one, or give --family-column none.")
        return Factor(own[self.person], ids.levels)

    @property
    def visit(self) -> IntArray:
        """Each scan's place in time among its person's, from 0. A slice keeps the whole study's numbers."""
        return read_only(self.visits.rank)

    @cached_property
    def has_visit_order(self) -> bool:
        """Whether everyone's order of scans is known. Where it is not, :attr:`visit` goes by name."""
        moments, ranks = (
            self.person * (self.visit.max(initial=0) + 1) + x for x in (self.visits.moment, self.visit)
        )
        return len(np.unique(moments)) == len(np.unique(ranks))

    def years_since_first_scan(self) -> FloatArray:
        """Each scan's time since its person's first here: by dates, else by ages that differ, else NaN."""
        if not self.has_visit_order:
            raise DesignError(
                "The order of some people's scans is not known from dates, ages or the sessions' names. "
                "List the sessions in time order with --session-order."
            )
        first = np.flatnonzero(self.is_first_scan)
        first = first[np.argsort(self.person[first])][self.person]
        by_date, by_age = (self.visits.clocks - self.visits.clocks[first]).T
        years = np.where(by_date >= 0, by_date, np.where(by_age > 0, by_age, np.nan))
        return np.where(self.visit == self.visit[first], 0.0, years)

    @property
    def clinical(self) -> dict[str, Column]:
        """The per-scan columns that have no fixed role and are not covariates, such as symptom scores."""
        fixed = {*IDENTITY, AGE, SEX, HEAD_SIZE, FAMILY, EULER, VERSION, *self.covariates}
        return {x: c for x, c in self.columns.items() if x not in fixed and key_of(x) not in DATE_KEYS}

    @cached_property
    def is_first_scan(self) -> BoolArray:
        """One scan per person, their first, for statistics that need independent rows."""
        return read_only(self.first_scans())

    def first_scans(self, among: BoolArray | None = None, *, per_site: bool = False) -> BoolArray:
        """Each person's first scan ``among`` these; with ``per_site``, their first at each of their sites."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        rows = rows[np.argsort(self.visit[rows], kind="stable")]
        owner = self.person * (len(self.site.levels) + 1) + self.site.codes if per_site else self.person
        first = np.zeros(len(self), dtype=bool)
        first[rows[np.unique(owner[rows], return_index=True)[1]]] = True
        return first

    @property
    def has_covariates(self) -> BoolArray:
        """The scans whose site and every covariate are known."""
        return ~np.any([is_missing(self.columns[name]) for name in ("site", *self.covariates)], axis=0)

    @cached_property
    def region_names(self) -> tuple[str, ...]:
        return tuple(region.name for region in self.regions)

    @cached_property
    def region_groups(self) -> Factor:
        """The group of each region."""
        return Factor.of(region.group for region in self.regions)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The regions, split by which covariates apply to them."""
        if self.size_covariate not in self.covariates:
            return (Block(np.arange(len(self.regions)), self.covariates),)
        scales = np.array([region.scales_with_head for region in self.regions])
        others = tuple(name for name in self.covariates if name != self.size_covariate)
        both = Block(np.flatnonzero(scales), self.covariates), Block(np.flatnonzero(~scales), others)
        return tuple(block for block in both if len(block.regions))

    def take(self, rows: IntArray | BoolArray | slice) -> Self:
        """The chosen scans. This is cheap: call it freely in loops."""
        columns: dict[str, Column] = {
            name: column[rows] if isinstance(column, Factor) else read_only(column[rows])
            for name, column in self.columns.items()
        }
        return replace(
            self,
            values=self.values[rows],
            columns=columns,
            is_control=self.is_control[rows],
            visits=self.visits[rows],
            is_assumed_control=self.is_assumed_control[rows],
        )

    def controls(self) -> Self:
        return self if self.is_control.all() else self.take(self.is_control)

    def keep_regions(self, keep: BoolArray) -> Self:
        regions = tuple(region for region, kept in zip(self.regions, keep, strict=True) if kept)
        grid = self.grid.keeping(keep) if self.grid else None
        return replace(self, values=self.values.compress(keep, axis=1), regions=regions, grid=grid)

    def with_values(self, values: FloatArray) -> Self:
        return replace(self, values=values)

    def with_columns(self, **columns: Column) -> Self:
        study = replace(self, columns={**self.columns, **columns})
        if {"participantid", "sessionid", "dataset", AGE, *DATE_KEYS}.isdisjoint(map(key_of, columns)):
            return study
        return replace(study, visits=order_visits(study, self.visits.session_order))

    def with_session_order(self, names: Sequence[str], *, is_part: bool = False) -> Self:
        """The study with its visits in this order. Each name must occur, unless it is part of a study."""
        sessions = self.factor("session_id").present
        for name in () if is_part else names:
            if not any(is_named(session, name) for session in sessions):
                raise UsageError(
                    f"--session-order: there is no session {name!r}. {suggestion(name, sessions)}"
                )
        return replace(self, visits=order_visits(self, names))

    def with_groups(self, labels: Iterable[object], control_labels: Iterable[str] = ("control",)) -> Self:
        group = Factor.of(labels)
        columns, is_control = {**self.columns, "group": group}, group.is_in(*control_labels)
        return replace(self, columns=columns, is_control=is_control, is_assumed_control=_ALL_STATED)

    def with_history(self, exclusions: Iterable[Exclusion] = (), notes: Iterable[str] = ()) -> Self:
        return replace(self, history=self.history.extended(exclusions, notes))

    def check_answered(self, *, controls: bool = True) -> None:
        """Stop if the reader left a question open. Who the ``controls`` are matters only for learning."""
        controls = controls and bool(self.is_assumed_control.any())
        if asked := [x.text for x in self.history.questions if controls or x.about != "group"]:
            raise DataError("\n".join(dict.fromkeys(asked)))

    def blinded(self) -> Self:
        """The study as plugins see held-out scans: without the diagnosis or what might give it away."""
        columns = {
            name: self.columns[name] for name in (*IDENTITY, FAMILY, *self.covariates) if name in self.columns
        }
        columns["group"] = Factor.constant(None, len(self))
        nobody = np.zeros(len(self), dtype=bool)
        return replace(self, columns=columns, is_control=nobody, is_assumed_control=nobody, history=History())

    def exclusions_of(self, rows: IntArray | BoolArray, reason: str) -> tuple[Exclusion, ...]:
        """An entry of ``exclusions.tsv`` for each chosen scan."""
        who = (self.factor(name)[rows].labels for name in ("participant_id", "session_id", "dataset"))
        return tuple(Exclusion(reason, *scan) for scan in zip(*who, strict=True))

    def scan_table(self, *, covariates: bool = False) -> pd.DataFrame:
        """The leading columns of every per-scan table. Session and data set appear where they vary."""
        names = [
            name
            for name in IDENTITY
            if name not in ("session_id", "dataset") or len(np.unique(self.factor(name).codes)) > 1
        ]
        chosen = {name: self.columns[name] for name in (*names, *(self.covariates if covariates else ()))}
        return pd.DataFrame({name: c.labels if isinstance(c, Factor) else c for name, c in chosen.items()})

    def region_table(self, values: FloatArray | None = None) -> pd.DataFrame:
        """``values``, by default the study's own, with one named column per region."""
        cells = self.values if values is None else values
        return pd.DataFrame(cells, columns=list(self.region_names), copy=not cells.flags.writeable)

    def to_frame(self, values: FloatArray | None = None) -> pd.DataFrame:
        """The layout of ``measures.tsv``: who each scan is, its covariates and family, then the regions."""
        scans = self.scan_table(covariates=True)
        if FAMILY in self.columns:
            scans[FAMILY] = as_factor(self.columns[FAMILY]).labels
        return pd.concat([scans, self.region_table(values)], axis=1)
