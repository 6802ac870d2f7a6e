"""What a fitted model expects of new scans, and how they are matched to it: by name, never by position."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from neuroharm.errors import DataError, NeuroharmWarning, listing
from neuroharm.regions.region import Region
from neuroharm.study import HEAD_SIZE, SEX, BoolArray, Column, Factor, FloatArray, Study, VoxelGrid
from neuroharm.study.columns import as_factor, is_missing
from neuroharm.study.roles import Roles
from neuroharm.study.units import check_units, magnitudes

_OTHER_SEX = "O"


@dataclass(frozen=True, eq=False)
class Schema:
    regions: tuple[Region, ...]
    levels: Mapping[str, tuple[str, ...] | None]
    """Each covariate's levels in the training scans, or ``None`` for a number."""
    size_covariate: str | None
    grid: VoxelGrid | None
    magnitudes: FloatArray | None
    """Each region's typical size as a power of ten, by which other units are noticed. Voxels have none."""
    roles: Roles
    optional: tuple[str, ...] = ()
    """Columns that the model uses where the scans have them."""
    is_partial: bool = False
    """Whether scans are expected to have only some of the regions, and get scores for just those."""

    @classmethod
    def of(cls, study: Study) -> Self:
        columns = {name: study.columns[name] for name in study.covariates}
        levels = {name: c.present if isinstance(c, Factor) else None for name, c in columns.items()}
        # One decimal is too coarse to be anyone's own value.
        sizes = None if study.grid else magnitudes(study.values).round(1)
        return cls(study.regions, levels, study.size_covariate, study.grid, sizes, study.roles)

    def to_state(self) -> dict[str, Any]:
        regions = [] if self.grid else [asdict(region) for region in self.regions]
        return vars(self) | {"regions": regions, "grid": self.grid and vars(self.grid)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        grid = VoxelGrid(**state["grid"]) if state["grid"] else None
        regions = grid.regions() if grid else tuple(Region(**fields) for fields in state["regions"])
        return cls(**{**state, "regions": regions, "grid": grid})

    def keep_regions(self, keep: BoolArray) -> Self:
        regions = tuple(compress(self.regions, keep))
        return replace(
            self, regions=regions, magnitudes=None if self.magnitudes is None else self.magnitudes[keep]
        )

    def used_in(self, study: Study) -> list[str]:
        """The covariates, and the optional columns that have a part in this study's scores."""
        idle = () if any(region.scales_with_head for region in self.regions) else (HEAD_SIZE,)
        offered = (x for x in self.optional if x in study.columns and not is_missing(study.columns[x]).all())
        return [*self.levels, *(name for name in offered if name not in idle)]

    def namesakes_in(self, study: Study) -> BoolArray:
        """The model's regions whose names these scans use for another atlas's."""
        atlases = {region.name: region.atlas for region in study.regions}
        return np.array([bool(r.atlas) and atlases.get(r.name) not in (None, r.atlas) for r in self.regions])

    def blinded(self, study: Study) -> Study:
        blind = study.blinded()
        offered = {name: study.columns[name] for name in self.optional if name in study.columns}
        return replace(blind, columns={**blind.columns, **offered}) if offered else blind

    def align(self, study: Study) -> Study:
        """``study`` with the model's regions, in the model's order, and with the model's covariates."""
        columns = {**study.columns, **{name: self._covariate(study, name) for name in self.levels}}
        return replace(
            study if study.regions is self.regions else self._with_model_regions(study),
            columns=columns,
            covariates=tuple(self.levels),
            size_covariate=self.size_covariate,
        )

    def _covariate(self, study: Study, name: str) -> Column:
        if name not in study.columns:
            raise DataError(
                f"The model needs the covariate {name!r}, which these scans lack. Add that column."
            )
        column, levels = study.columns[name], self.levels[name]
        if levels is None:
            if isinstance(column, Factor):
                raise DataError(
                    f"The model needs numbers for {name!r}, but these scans have {listing(column.present)}. "
                    f"Give numbers with --recode {name} OLD=NEW."
                )
            return column
        column = as_factor(column)
        if self.is_partial and name == SEX and _OTHER_SEX not in levels:
            # No one could recode this, so it must not stop everyone else's scores.
            column = Factor(np.where(column.is_in(_OTHER_SEX), -1, column.codes), column.levels)
        if unknown := [level for level in column.present if level not in levels]:
            raise DataError(
                f"The model knows {name!r} as {listing(levels)}, but these scans have {listing(unknown)}. "
                f"If those mean the same, say so with --recode {name} OLD=NEW."
            )
        return column

    def _with_model_regions(self, study: Study) -> Study:
        if self.grid and study.grid and not self.grid.matches(study.grid):
            raise DataError(
                f"These images (shape {study.grid.mask.shape}) are not on the model's grid "
                f"(shape {self.grid.mask.shape}, with its own affine). Resample them to it."
            )
        position = {name: index for index, name in enumerate(study.region_names)}
        found = np.array([position.get(region.name, -1) for region in self.regions])
        if (found < 0).all():
            raise DataError(
                f"These scans have none of the model's regions ({listing(r.name for r in self.regions)}). "
                "Check --measure and --atlas."
            )
        if (namesakes := self.namesakes_in(study)).any():
            region = self.regions[namesakes.argmax()]
            clash = (
                f"The model's {region.name} is from the {region.atlas} atlas and these scans' is from "
                f"{study.regions[position[region.name]].atlas}: the same name, but not the same region."
            )
            found[namesakes] = -1
            if not self.is_partial or (found < 0).all():
                raise DataError(f"{clash} Use --atlas {region.atlas}.")
            warnings.warn(f"{clash} Such regions get no score.", NeuroharmWarning, stacklevel=4)
        values = study.values.take(found, axis=1)
        values[:, found < 0] = np.nan
        aligned = replace(study, values=values, regions=self.regions, grid=self.grid)
        check_units(aligned, self.magnitudes)
        absent = [region.name for region, index in zip(self.regions, found, strict=True) if index < 0]
        if absent and not self.is_partial:
            message = f"These scans lack {len(absent)} of the model's regions, left empty: {listing(absent)}."
            warnings.warn(message, NeuroharmWarning, stacklevel=4)
        if unused := len(study.regions) - int(np.sum((found >= 0) | namesakes)):
            names = sorted(set(position) - {region.name for region in self.regions})
            message = f"The model does not know {unused} of these scans' regions, left out: {listing(names)}."
            warnings.warn(message, NeuroharmWarning, stacklevel=4)
        return aligned
