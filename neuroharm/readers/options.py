"""How to read one input. The command's reading flags and ``load``'s keywords are these fields."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from neuroharm.regions.region import Measure

NO_COLUMN = "none"
_LISTS = ("control_label", "covariates", "measure", "participant_label", "regions")


def _says(description: str) -> Any:
    return Field(description=description)


@dataclass(frozen=True)
class ReadOptions:
    participants: Annotated[
        Path | None, _says("The table of ages, sexes, sites and groups, where it cannot be found.")
    ] = None
    freesurfer_dir: Annotated[
        Path | None, _says("The folder of FreeSurfer subjects or tables, where there is more than one.")
    ] = None
    id_column: Annotated[str | None, _says("The column of participant ids.")] = None
    session_column: Annotated[str | None, _says("The column that tells a person's scans apart.")] = None
    site_column: Annotated[str | None, _says("The column of sites or scanners; 'none' for one site.")] = None
    group_column: Annotated[
        str | None, _says("The column of diagnoses; 'none' makes everyone the reference.")
    ] = None
    age_column: Annotated[str | None, _says("The column of ages.")] = None
    sex_column: Annotated[str | None, _says("The column of sexes.")] = None
    group_from_id: Annotated[
        str | None, _says("A regular expression that finds the group in an id, such as '[A-Z]+' in CTL01.")
    ] = None
    age_unit: Annotated[
        Literal["years", "months", "weeks", "days"] | None,
        _says("The unit of ages, where neither the column's name nor its sidecar gives it."),
    ] = None
    control_label: Annotated[
        list[str], _says("The reference group(s). Words such as control, HC, CN and healthy need no option.")
    ] = field(default_factory=list)
    recode: Annotated[
        dict[str, dict[str, str]], _says("Name or merge a column's levels; a new value of n/a is missing.")
    ] = field(default_factory=dict)
    covariates: Annotated[
        list[str] | None,
        _says("What to adjust for, or 'none'. Default: age, sex, and head size for volumes and areas."),
    ] = None
    measure: Annotated[
        list[Measure] | None,
        _says(
            "Use only these measures; each region takes the first that it has. "
            "Default: volume, thickness, area."
        ),
    ] = None
    atlas: Annotated[
        str | None,
        _says(
            "The atlas used beside aseg: desikan (the default), dkt, destrieux, wmparc, aseg (alone), "
            "or another's name as in its files' names."
        ),
    ] = None
    regions: Annotated[
        list[str] | None, _says("The columns to use as regions, by name or by pattern, such as 'roi_*'.")
    ] = None
    region_groups: Annotated[
        Path | None, _says("A table of region and group, in place of left/right pairs.")
    ] = None
    participant_label: Annotated[list[str], _says("Read only these people, with or without 'sub-'.")] = field(
        default_factory=list
    )
    decimal: Annotated[
        Literal["point", "comma"] | None, _says("The decimal mark, where a table leaves it in doubt.")
    ] = None
    name: Annotated[
        str | None,
        _says("The data set's name, and its site's if it has no site column. Default: its path's."),
    ] = None
    mask: Annotated[Path | None, _says("A NIfTI mask: read one image per scan, at these voxels.")] = None
    image_pattern: Annotated[
        str | None, _says("Read the images under INPUT that match this glob, one per scan.")
    ] = None

    def for_added_input(self) -> Self:
        """Without what belongs to one input alone."""
        return replace(self, participants=None, freesurfer_dir=None, name=None)

    @classmethod
    def checked(cls, given: Mapping[str, Any], owner: str = "load") -> Self:
        """From keywords. One value may stand for a list, and numbers for labels."""
        from neuroharm.options import checked_options

        tidy = {
            key: _as_due(key.replace("-", "_"), value) for key, value in given.items() if value is not None
        }
        return cls(**checked_options(cls, tidy, owner)) if tidy else cls()


def _as_due(name: str, value: Any) -> Any:
    if name in _LISTS:
        return [
            str(item)
            for item in (value if hasattr(value, "__len__") and not isinstance(value, str) else [value])
        ]
    if (
        name == "recode"
        and isinstance(value, Mapping)
        and all(isinstance(v, Mapping) for v in value.values())
    ):
        return {
            str(column): {str(old): "n/a" if new is None else str(new) for old, new in levels.items()}
            for column, levels in value.items()
        }
    return os.fspath(value) if isinstance(value, os.PathLike) else value
