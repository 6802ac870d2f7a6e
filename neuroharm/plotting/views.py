"""Pictures of an atlas that are made once and then coloured by look-up, in milliseconds, for each map."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from neuroharm.plotting.pictures import Palette, Picture, Shading, Stencil
from neuroharm.regions.geometry.surfaces import mesh, vertex_labels
from neuroharm.regions.geometry.volumes import MNI, LabelVolume
from neuroharm.regions.region import Atlas, Hemisphere
from neuroharm.study import FloatArray, IntArray

_SURFACE_PIXELS = 500
_SLICE_PIXELS = 380
_SHADES = 48
_SHADOWS = np.outer(np.linspace(255, 0, _SHADES), [0, 0, 0, 1]).round().astype(np.uint8)
_INFLATION = 0.72
_TILT_DEGREES = {"lateral": 12, "medial": 20}
"""Views look up from below, to show the orbital and ventral temporal regions."""
_MOST_SLICES = 12
_MOST_SUBCORTICAL = 45
_USUAL_CUTS = ((0, 0), (1, 10), (1, -12), (2, 8), (2, -18))
"""Axis and MNI position of slices on which readers know the subcortex."""


@dataclass(frozen=True, eq=False)
class View:
    """For each pixel, a region and how brightly it is lit."""

    caption: str
    labels: IntArray
    """The label numbers that it shows. The first is 0: no region."""
    regions: Stencil
    """Positions in ``labels``. One past the end is blank."""
    shading: Shading
    pixel_mm: float
    sided: bool = False
    """Whether the picture's left is the brain's left."""

    @classmethod
    def of(
        cls, caption: str, labels: NDArray[Any], light: FloatArray, pixel_mm: float, sided: bool = False
    ) -> Self:
        """``labels`` is -1 outside the brain."""
        box = ndimage.find_objects((labels >= 0).view(np.uint8))[0]
        labels, light, inside = labels[box], light[box], labels[box] >= 0
        is_shown = np.bincount(labels[inside]) > 0
        is_shown[0] = True
        shown = np.flatnonzero(is_shown)
        shades = np.rint(np.where(inside, light.clip(0, 1), 1) * (_SHADES - 1)).astype(np.uint8)
        positions = np.append(np.cumsum(is_shown) - 1, len(shown))
        regions = positions.astype(np.min_scalar_type(len(shown)))[labels]
        return cls(caption, shown, Stencil(regions), Shading(Stencil(shades), _SHADOWS), pixel_mm, sided)

    @property
    def size(self) -> FloatArray:
        """Width and height in millimetres."""
        return self.pixel_mm * np.array(self.regions.codes.shape[::-1], dtype=float)

    def coloured(self, colours: Palette) -> Picture:
        """``colours`` has one for each of ``labels``."""
        return Picture(
            self.regions, np.vstack([colours, np.array([255, 255, 255, 0], np.uint8)]), self.shading
        )


@lru_cache(maxsize=8)
def surface_views(atlas: Atlas, annotations: Path | None = None) -> tuple[View, ...]:
    """Left lateral, left medial, right medial and right lateral."""
    order: tuple[tuple[Hemisphere, str], ...] = (
        ("left", "lateral"),
        ("left", "medial"),
        ("right", "medial"),
        ("right", "lateral"),
    )
    return tuple(_surface_view(vertex_labels(atlas, side, annotations), side, face) for side, face in order)


def _surface_view(labels: IntArray, side: Hemisphere, face: str) -> View:
    surface = mesh(side)
    shapes = [points - points.mean(axis=0) for points in (surface.inflated, surface.middle)]
    tilt, sign = np.radians(_TILT_DEGREES[face]), 1 if (side == "right") == (face == "lateral") else -1
    towards_eye = np.array([sign * np.cos(tilt), 0, -np.sin(tilt)])
    rightwards = np.array([0.0, sign, 0])
    camera = np.array([rightwards, np.cross(towards_eye, rightwards), towards_eye])
    points = (_INFLATION * shapes[0] + (1 - _INFLATION) * shapes[1]) @ camera.T

    corners = points[surface.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    nearest_face = _rasterized(corners, facing=normals[:, 2] > 0)
    inside = nearest_face >= 0
    nearest_face = _spread(nearest_face, inside)

    first, second, third = labels[surface.faces].T
    picture = _rounded(np.where(second == third, second, first)[nearest_face], sigma=3)
    picture[~inside] = -1
    lamp = np.array([0, 0.3, 0.95])
    light = (
        0.68 + 0.33 * normals @ lamp - 0.045 * np.clip(surface.depth[surface.faces].mean(axis=1), -0.3, 1.5)
    )
    light = ndimage.gaussian_filter(light.astype(np.float32)[nearest_face], 3, truncate=3) * _outlines(
        picture
    )
    return View.of(f"{side.capitalize()} {face}", picture, light, np.ptp(points[:, 0]) / _SURFACE_PIXELS)


def _rasterized(corners: FloatArray, facing: NDArray[np.bool_]) -> NDArray[np.int32]:
    """The face seen at each pixel, or -1, by painting faces from the back to the front."""
    flat = corners[..., :2] * [1, -1]
    flat -= flat.min(axis=(0, 1))
    flat = flat * ((_SURFACE_PIXELS - 6) / flat[..., 0].max()) + 3
    canvas = Image.new("I", (_SURFACE_PIXELS, int(flat[..., 1].max()) + 4), -1)
    paint = ImageDraw.Draw(canvas).polygon
    faces = np.flatnonzero(facing)[np.argsort(corners[facing, :, 2].sum(axis=1))]
    for face, outline in zip(faces.tolist(), flat[faces].reshape(-1, 6).round().tolist(), strict=True):
        paint(outline, fill=face)
    return np.asarray(canvas)


def _spread(picture: NDArray[Any], inside: NDArray[np.bool_]) -> NDArray[Any]:
    """Continue a picture past its edge, so that smoothing brings in nothing from outside."""
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    return picture[tuple(nearest)]


def _rounded(labels: NDArray[Any], sigma: float) -> NDArray[Any]:
    """Take the staircase out of borders: each pixel gets the label that is commonest around it."""
    best, rounded = np.zeros(labels.shape, dtype=np.float32), labels.copy()
    margin = int(2 * sigma) + 1
    for label, extent in enumerate(ndimage.find_objects(labels.astype(np.intp) + 1)):
        if extent is None:
            continue
        box = tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in extent)
        share = ndimage.gaussian_filter((labels[box] == label).astype(np.float32), sigma, truncate=2)
        rounded[box][share > best[box]] = label
        np.maximum(best[box], share, out=best[box])
    return rounded


def _outlines(labels: NDArray[Any]) -> FloatArray:
    """Light that dims along borders."""
    before = np.pad(labels, ((1, 0), (1, 0)), mode="edge")
    border = (labels != before[:-1, 1:]) | (labels != before[1:, :-1]) | (labels != before[:-1, :-1])
    return 1 - 0.75 * ndimage.gaussian_filter(border.astype(np.float32), 0.6)


@lru_cache(maxsize=8)
def slice_views(volume: LabelVolume, labels: tuple[int, ...]) -> tuple[View, ...]:
    """A few slices that together cross every one of ``labels``, if twelve can."""
    lookup = np.zeros(volume.highest + 1, dtype=np.min_scalar_type(len(labels)))
    lookup[list(labels)] = np.arange(1, len(labels) + 1)
    codes = lookup[volume.labels]
    usual = _USUAL_CUTS if volume.template == MNI and len(labels) <= _MOST_SUBCORTICAL else ()
    first = [(axis, round((mm - volume.affine[axis, 3]) / volume.voxel_sizes[axis])) for axis, mm in usual]
    views, pixel_mm = [], _pixel_mm(volume)
    for axis, index in _covering_cuts(codes, len(labels), first):
        picture = _magnified(volume, np.moveaxis(codes, axis, 0)[index], axis, pixel_mm, order=0)
        picture = np.array([0, *labels])[_rounded(picture, sigma=0.48 * volume.voxel_sizes.min() / pixel_mm)]
        anatomy = _magnified(volume, volume.anatomy_in_slice(axis, index), axis, pixel_mm, order=1)
        light = np.where(picture > 0, 1, 0.5 + 0.44 * anatomy) * _outlines(picture)
        picture[_outside((anatomy > 0.2) | (picture > 0))] = -1
        if picture.max() > 0:
            views.append(View.of(_position(volume, axis, index), picture, light, pixel_mm, sided=axis > 0))
    return tuple(views)


def _outside(tissue: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """What is not tissue, and is not enclosed by it."""
    pieces, _ = ndimage.label(np.pad(~tissue, 1, constant_values=True))
    return pieces[1:-1, 1:-1] == pieces[0, 0]


@lru_cache(maxsize=32)
def voxel_view(volume: LabelVolume, axis: int, index: int) -> View:
    """A slice in which each voxel is a region of its own."""
    pixel_mm = _pixel_mm(volume)
    picture = _magnified(volume, np.moveaxis(volume.labels, axis, 0)[index], axis, pixel_mm, order=0).astype(
        np.intp
    )
    picture[picture == 0] = -1
    return View.of(_position(volume, axis, index), picture, _outlines(picture > 0), pixel_mm, sided=axis > 0)


@lru_cache(maxsize=8)
def _pixel_mm(volume: LabelVolume) -> float:
    """Fine enough for print, and never coarser than a voxel, so that no label is skipped."""
    extents = [
        np.ptp(np.flatnonzero(volume.labels.any(axis=others))) + 1 for others in ((1, 2), (0, 2), (0, 1))
    ]
    return float(min((volume.voxel_sizes * extents).max() / _SLICE_PIXELS, volume.voxel_sizes.min()))


def _position(volume: LabelVolume, axis: int, index: int) -> str:
    centre = np.array(volume.labels.shape) / 2
    centre[axis] = index
    return f"{'xyz'[axis]} = {round(volume.affine[axis] @ [*centre, 1])}".replace("-", "−")


def _magnified(
    volume: LabelVolume, cut: NDArray[Any], axis: int, pixel_mm: float, order: int
) -> NDArray[Any]:
    """An upright slice with square pixels. Order 0 is nearest-neighbour."""
    zoom = np.delete(volume.voxel_sizes, axis)[::-1] / pixel_mm
    return ndimage.zoom(np.rot90(cut), zoom, order=order, mode="nearest", grid_mode=True)


def _covering_cuts(codes: NDArray[Any], count: int, first: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Greedy set cover: each cut is the one that adds most to how much of each region has been seen."""
    cuts = [(axis, index) for axis in range(3) for index in range(codes.shape[axis])]
    # Images are in Fortran order.
    voxels = np.unravel_index(np.flatnonzero(codes.T > 0), codes.shape, order="F")
    found = codes[voxels].astype(np.intp) - 1
    areas = np.concatenate(
        [
            np.bincount(position * count + found, minlength=length * count).reshape(length, count)
            for position, length in zip(voxels, codes.shape, strict=True)
        ]
    )
    # A region counts as seen once a cut shows a quarter of its largest cross-section.
    seen_by = np.minimum(areas / np.maximum(areas.max(axis=0), 1), 0.25)
    tie_break = 1e-3 * areas.sum(axis=1) / areas.sum(axis=1).max()
    chosen = [cut for cut in first if cut in cuts]
    seen = seen_by[[cuts.index(cut) for cut in chosen]].max(axis=0, initial=0.0)
    while len(chosen) < _MOST_SLICES and (seen < 0.125).any():
        best = int(np.argmax(np.maximum(seen_by - seen, 0).sum(axis=1) + tie_break))
        chosen.append(cuts[best])
        seen = np.maximum(seen, seen_by[best])
    return sorted(set(chosen))
