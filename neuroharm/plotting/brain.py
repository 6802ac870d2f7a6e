"""Region values on the brain: cortex on four surface views, everything else in slices."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nibabel.orientations import io_orientation, ornt_transform
from xopen import xopen

from neuroharm.errors import DataError, NeuroharmWarning, UsageError, count, listing, suggestion
from neuroharm.plotting.montage import Row, Scale, Tile, draw_rows, wrapped
from neuroharm.plotting.views import View, slice_views, surface_views, voxel_view
from neuroharm.regions.geometry import Layer, Placement, UserAtlas, place
from neuroharm.regions.geometry.surfaces import caveat
from neuroharm.regions.geometry.volumes import LabelVolume, numbered_voxels
from neuroharm.regions.names import describe_regions
from neuroharm.regions.region import Atlas, Region
from neuroharm.study import FloatArray, VoxelGrid

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Painting(NamedTuple):
    """Values for the labels of one volume."""

    volume: LabelVolume
    by_label: FloatArray
    """NaN for a label without a value."""
    layers: tuple[Layer, ...] = ()

    def image(self, volume: LabelVolume | None = None) -> Nifti1Image:
        """Each value in its label's voxels and 0 elsewhere, with the axes of the atlas's own file."""
        volume = volume or self.volume
        lookup = np.nan_to_num(self.by_label.astype(np.float32))
        image = Nifti1Image(lookup[volume.labels], volume.affine)
        if volume.stored_affine is not None:
            turn = ornt_transform(io_orientation(volume.affine), io_orientation(volume.stored_affine))
            image = image.as_reoriented(turn)
        image.set_qform(image.affine, "aligned")
        image.header.set_xyzt_units("mm", "sec")
        return image

    def save(self, path: Path, volume: LabelVolume | None = None) -> None:
        """:meth:`image` as a ``.nii.gz`` file. xopen zips it several times as fast as nibabel would."""
        with xopen(path, "wb", compresslevel=1, threads=0) as file:
            file.write(self.image(volume).to_bytes())


@dataclass(frozen=True, eq=False)
class Brain:
    """The pictures for one set of regions. Its methods take a Series of values by region name."""

    regions: Sequence[Region]
    atlas: UserAtlas | None = None
    annotations: Path | None = None
    grid: VoxelGrid | None = None

    @classmethod
    def of(
        cls, values: pd.Series, atlas: UserAtlas | Atlas | None, annotations: Path | None = None
    ) -> tuple[Self, pd.Series]:
        """The brain for a user's Series, and that Series under its regions' standard names."""
        check_series(values)
        own, named = (atlas, None) if isinstance(atlas, UserAtlas) else (None, atlas)
        if named is not None and named not in get_args(Atlas):
            raise UsageError(
                f"{named!r} is no UserAtlas, nor a known atlas. {suggestion(str(named), get_args(Atlas))}"
            )
        regions = describe_regions(list(map(str, values.index)), named)
        brain = cls(regions, own, Path(annotations) if annotations else None)
        if not brain.is_drawable:
            raise DataError(
                f"No atlas holds any of these regions: {listing(values.index)}. Index the values by "
                "FreeSurfer names, or pass atlas=UserAtlas(image, labels)."
            )
        return brain, check_series(values.set_axis([region.name for region in regions]))

    @cached_property
    def names(self) -> pd.Index:
        return pd.Index([region.name for region in self.regions])

    @cached_property
    def labels(self) -> Mapping[str, str]:
        """Each region in words, by its name."""
        return {region.name: region.label for region in self.regions}

    @cached_property
    def placement(self) -> Placement:
        return Placement((), ()) if self.grid else place(self.regions, self.atlas)

    @property
    def is_drawable(self) -> bool:
        return bool(self.grid or self.placement.layers)

    @cached_property
    def views(self) -> Mapping[Layer, tuple[View, ...]]:
        return {
            layer: surface_views(layer.atlas, self.annotations)
            if layer.on_surface and isinstance(layer.atlas, str)
            else slice_views(layer.volume, tuple(sorted(layer.regions)))
            for layer in self.placement.layers
        }

    @cached_property
    def undrawn(self) -> tuple[str, ...]:
        """The regions that no atlas holds, or that no view shows."""
        shown = {
            layer.regions.get(label)
            for layer, views in self.views.items()
            for view in views
            for label in view.labels.tolist()
        }
        return () if self.grid else tuple(region.name for region in self.regions if region.name not in shown)

    @property
    def caveats(self) -> list[str]:
        """What a caption must say about the atlases."""
        atlases = dict.fromkeys(layer.atlas for layer in self.placement.layers if layer.on_surface)
        found = (caveat(atlas, self.annotations) for atlas in atlases if isinstance(atlas, str))
        return [text for text in found if text]

    def rows(self, values: pd.Series) -> list[Row]:
        """One or two rows of views for each layer."""
        if self.grid:
            return self._voxel_rows(self.paintings(values)[0])
        rows = []
        for layer, views in self.views.items():
            by_label = _by_label(values, [layer], max(view.labels[-1] for view in views))
            rows += wrapped(layer.title, [Tile(v, by_label[v.labels], not layer.on_surface) for v in views])
        return rows

    def paintings(self, values: pd.Series) -> list[Painting]:
        """One for each measure and atlas. The aseg structures join the cortex of their measure."""
        if self.grid:
            ordered = values.reindex(self.names).to_numpy(dtype=float)
            return [Painting(self._voxels, np.append(np.nan, ordered))]
        groups: list[list[Layer]] = []
        for layer in self.placement.layers:
            hosts = [
                group
                for group in groups
                if layer.atlas == "aseg"
                and group[0].measure == layer.measure
                and group[0].atlas in ("desikan", "dkt", "destrieux")
            ]
            if hosts:
                hosts[0].append(layer)
            else:
                groups.append([layer])
        return [
            Painting(group[0].volume, _by_label(values, group, group[0].volume.highest), tuple(group))
            for group in groups
        ]

    @cached_property
    def _voxels(self) -> LabelVolume:
        assert self.grid
        return numbered_voxels(self.grid.mask, self.grid.affine)

    def _voxel_rows(self, painting: Painting) -> list[Row]:
        """Three slices through the strongest voxel, then evenly spaced axial ones."""
        volume = painting.volume
        peak = np.argwhere(volume.labels == np.nanargmax(np.append(-1, np.abs(painting.by_label[1:]))))[0]
        flat = [axis for axis, length in enumerate(volume.labels.shape) if length == 1]
        cuts = {"Through the strongest voxel": [(axis, int(peak[axis])) for axis in flat[:1] or range(3)]}
        if not flat:
            occupied = np.flatnonzero(volume.labels.any(axis=(0, 1)))
            spaced = np.unique(np.quantile(occupied, np.linspace(0.15, 0.85, 6), method="nearest"))
            cuts["From below to above"] = [(2, index) for index in spaced.tolist()]
        rows = []
        for heading, chosen in cuts.items():
            views = [voxel_view(volume, *cut) for cut in chosen]
            rows.append(Row(heading, [Tile(view, painting.by_label[view.labels]) for view in views]))
        return rows


def shared_brain(
    regions: tuple[Region, ...], atlas: UserAtlas | None, annotations: Path | None, grid: VoxelGrid | None
) -> Brain:
    """One brain for all the people whom a process draws. With a ``grid``, ``regions`` may be empty."""
    # The atlas's volume is another object once its files have changed.
    return _last_brain(regions, atlas, annotations, grid, atlas.volume if atlas and not grid else None)


@lru_cache(maxsize=1)
def _last_brain(
    regions: tuple[Region, ...],
    atlas: UserAtlas | None,
    annotations: Path | None,
    grid: VoxelGrid | None,
    _: object,
) -> Brain:
    return Brain(grid.regions() if grid else regions, atlas, annotations, grid)


def _by_label(values: pd.Series, layers: Sequence[Layer], highest: int) -> FloatArray:
    names = {label: name for layer in layers for label, name in layer.regions.items()}
    by_name = dict(zip(values.index.tolist(), values.to_numpy(dtype=float).tolist(), strict=True))
    by_label = np.full(max(highest, *names) + 1, np.nan)
    by_label[list(names)] = [by_name.get(name, np.nan) for name in names.values()]
    return by_label


def check_series(values: pd.Series) -> pd.Series:
    """``values`` as floats, if it is one number for each of some regions."""
    if not isinstance(values, pd.Series) or not pd.api.types.is_numeric_dtype(values) or values.empty:
        raise UsageError("Give a pandas Series of numbers, indexed by region name.")
    if values.index.has_duplicates:
        raise UsageError(f"Some regions occur twice: {listing(values.index[values.index.duplicated()])}.")
    return values.astype(float)


def label_of(values: pd.Series, label: str | None) -> str:
    return label or ("Value" if values.name is None else str(values.name))


def warn_of(undrawn: Sequence[str]) -> None:
    if undrawn:
        message = f"{count(len(undrawn), 'region')} cannot be drawn: {listing(undrawn, most=30)}."
        warnings.warn(message, NeuroharmWarning, stacklevel=3)


def plot_brain(
    values: pd.Series,
    label: str | None = None,
    *,
    atlas: UserAtlas | Atlas | None = None,
    signed: bool | None = None,
    limit: float | None = None,
    annotations: Path | None = None,
) -> "Figure":
    """Draw a value per region: cortex on four surface views, other structures in slices.

    ``values`` is indexed by region name, and ``label`` (by default its name) titles the colour scale. The
    scale is symmetric if ``signed`` or if any value is negative, and ends at ``limit``. ``atlas`` is a
    ``UserAtlas``, or ``"dkt"`` for names that DKT shares with Desikan-Killiany. ``annotations`` is a
    FreeSurfer ``fsaverage5/label`` folder, for exact borders. A warning lists what cannot be drawn.
    """
    brain, values = Brain.of(values, atlas, annotations)
    warn_of(brain.undrawn)
    return draw_rows(brain.rows(values), Scale.of(values, label_of(values, label), signed, limit)).figure()


def brain_image(values: pd.Series, *, atlas: UserAtlas | Atlas | None = None) -> Nifti1Image:
    """A NIfTI image with each region's value in its voxels and 0 elsewhere, for nilearn or any viewer."""
    return only_painting(values, atlas).image()


def only_painting(values: pd.Series, atlas: UserAtlas | Atlas | None) -> Painting:
    brain, values = Brain.of(values, atlas)
    warn_of(brain.placement.undrawn)
    painting, *others = brain.paintings(values)
    if others:
        titles = listing(layer.title for layer in brain.placement.layers)
        raise UsageError(f"One image holds one measure of one atlas. Choose among these regions: {titles}.")
    return painting
