"""How to read one input. The command's reading flags and ``load``'s keywords are made from these fields.

``neuroharm --help`` imports this module, so it imports nothing heavy.
"""

# The fields' helpers return dataclasses.field, so no default is shared.
# ruff: noqa: RUF009

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from neuroharm.regions.names import key_of
from neuroharm.regions.region import Measure, Region

TimeUnit = Literal["years", "months", "weeks", "days"]
NO_COLUMN = "none"
PERSON_ROLES = ("site", "group", "age", "sex", "family")
ROLES = ("id", "session", *PERSON_ROLES)
"""Each has an option that names its column."""


def _one(metavar: str, about: str) -> Any:
    return field(default=None, metadata={"metavar": metavar, "help": about})


def _switch(about: str) -> Any:
    return field(default=False, metadata={"help": about, "action": "store_true"})


def _many(metavar: object, about: str, empty: Any = lambda: None, action: str = "extend") -> Any:
    flag = {"metavar": metavar, "help": about, "nargs": "+", "action": action}
    return field(default_factory=empty, metadata=flag)


@dataclass(frozen=True)
class ReadOptions:
    participants: Path | None = _one("FILE", "the table of who each person is")
    freesurfer_dir: Path | None = _one("DIR", "the FreeSurfer subjects folder")
    column_names: Path | None = _one("FILE", "a table of two columns, old and new, that renames headings")
    transpose: bool = _switch("the table of measures has a row per region and a column per scan")
    id_column: str | None = _one("NAME", "the column of participant ids")
    session_column: str | None = _one("NAME", "the column that tells a person's scans apart")
    site_column: str | None = _one("NAME", "the column of sites or scanners; none for one site")
    site_per_file: bool = _switch("without a site column, each table of different people is a site")
    group_column: str | None = _one("NAME", "the column of diagnoses; none makes everyone the reference")
    all_controls: bool = _switch("say that everyone in an input without a group column is a control")
    age_column: str | None = _one("NAME", "the column of ages")
    sex_column: str | None = _one("NAME", "the column of sexes")
    family_column: str | None = _one("NAME", "the column of family ids; family_id needs no option")
    session_order: list[str] | None = _many("NAME", "the sessions in time order, where the files do not say")
    repeats: Literal["yes", "no"] | None = _one("ANSWER", "yes or no: whether s01_1 and s01_2 are one person")
    group_from_id: str | None = _one("REGEX", "finds the group within each id, such as '[A-Z]+' in CTL01")
    age_unit: TimeUnit | None = _one("UNIT", "years, months, weeks or days, where the files do not say")
    age_unit_at: list[str] = _many("SITE=UNIT", "the unit of age at sites that differ from the rest", list)
    age_at: Literal["scan", "baseline"] | None = _one("WHEN", "scan, or baseline to add the time since then")
    decimal: Literal["point", "comma"] | None = _one("MARK", "point or comma, where a table leaves doubt")
    name: str | None = _one("NAME", "INPUT's name, and its site's if it has no site column")
    control_label: list[str] = _many("LABEL", "the reference group(s); usual words need no option", list)
    recode: dict[str, dict[str, str]] = _many(
        ("COLUMN", "OLD=NEW"), "name or merge levels, as in --recode sex 1=M 2=F", dict, "append"
    )
    covariates: list[str] | None = _many(
        "NAME", "or none; default: age and sex, and head size for volumes and areas, where the data has them"
    )
    measure: list[Measure | Literal["all"]] | None = _many(
        "NAME", "volume, thickness or area, in order of preference; or all, to analyse them together"
    )
    totals: bool = _switch("also analyse totals, such as mean thickness and total grey matter")
    atlas: str | None = _one("NAME", "desikan (default), dkt, destrieux or wmparc; each comes with aseg")
    regions: list[str] | None = _many(
        "NAME",
        "the regions: names, patterns such as 'roi_*', ranges FIRST..LAST, known, cortex or subcortical",
    )
    region_groups: Path | None = _one("FILE", "regions to select together, in place of left/right pairs")
    participant_label: list[str] = _many("LABEL", "only these people, with or without sub-", list)
    session_label: list[str] = _many("LABEL", "only these sessions, with or without ses-", list)
    exclude: list[str] = _many("RULE", "leave out scans that match, as 'age>40', qc=fail or flagged", list)
    mask: Path | None = _one("FILE", "read one NIfTI map per scan, within this mask")
    image_pattern: str | None = _one("GLOB", "which maps to read, such as '*label-GM_probseg.nii.gz'")

    wanted: ClassVar[tuple[Region, ...]] = ()
    """A saved model's regions, if the input is read for one."""

    def for_added_input(self) -> Self:
        """These options without what belongs to one input alone."""
        return replace(self, participants=None, freesurfer_dir=None, name=None)

    def column_for(self, role: str) -> str | None:
        return getattr(self, f"{role}_column", None)

    def recode_of(self, column: str) -> dict[str, str]:
        return next((levels for name, levels in self.recode.items() if key_of(name) == key_of(column)), {})

    def columns(self, roles: tuple[str, ...] = PERSON_ROLES) -> list[str]:
        """The columns named as covariates or for these roles, by default those that describe people."""
        return [name for name in (*map(self.column_for, roles), *(self.covariates or ())) if name]

    @classmethod
    def checked(cls, given: Mapping[str, Any], owner: str = "load") -> Self:
        """Options from keywords. One value may stand for a list, and numbers for labels."""
        from neuroharm.options import checked_options

        tidy = {key: _as_due(key.replace("-", "_"), x) for key, x in given.items() if x is not None}
        return cls(**checked_options(cls, tidy, owner))


@dataclass(frozen=True)
class _ForModel(ReadOptions):
    wanted: tuple[Region, ...] = ()  # type: ignore[misc]


def for_regions(options: ReadOptions, regions: Iterable[Region]) -> ReadOptions:
    """Options that read whichever of a model's ``regions`` an input has, and ask about no other column."""
    return _ForModel(**{**vars(options), "wanted": tuple(regions)})


def _as_due(name: str, value: Any) -> Any:
    if any(x.name == name and x.metadata.get("action") == "extend" for x in fields(ReadOptions)):
        return list(map(str, value if hasattr(value, "__len__") and not isinstance(value, str) else [value]))
    if name == "recode" and isinstance(value, Mapping):
        return {str(old): _as_due(name, new) for old, new in value.items()}
    if name == "recode":
        return "n/a" if value is None else str(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
