"""nilearn's slice viewer, made to work offline and to fit any width."""

import itertools
import json
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from numpy.typing import NDArray

from neuroharm.plotting.brain import Painting, label_of, only_painting
from neuroharm.plotting.montage import Scale
from neuroharm.plotting.pictures import Stencil
from neuroharm.regions.geometry import UserAtlas
from neuroharm.regions.geometry.bundled import nilearn_file
from neuroharm.regions.geometry.volumes import LabelVolume, resampled
from neuroharm.regions.region import Atlas
from neuroharm.study import FloatArray

_WIDEST = 780
_GREYS = 64
_MARGINS = (0.11, 0.17, 0.06)
"""The viewer writes its labels and colour bar over the slices, so they get this much room around them."""


@dataclass(frozen=True)
class Page:
    """A whole HTML document. It shows inline in Jupyter."""

    html: str
    height: int = 900

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        style = f"width:100%;height:{self.height}px;border:0"
        return f'<iframe title="neuroharm" style="{style}" srcdoc="{escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.html) / 1e6:.1f} MB of HTML; save(path) writes it>"


def view_brain(
    values: pd.Series,
    *,
    atlas: UserAtlas | Atlas | None = None,
    signed: bool | None = None,
    limit: float | None = None,
) -> Page:
    """Three linked slices to click through, in nilearn's viewer. Options are as for ``plot_brain``."""
    painting = only_painting(values, atlas)
    html, aspect = slice_viewer(painting, Scale.of(values, label_of(values, None), signed, limit))
    return Page(html, height=round(_WIDEST * aspect) + 50)


def slice_viewer(painting: Painting, scale: Scale) -> tuple[str, float]:
    """Its HTML, and the height of its slices as a share of their width."""
    volume = painting.volume.coarse if painting.layers else painting.volume
    affine, shape = _cubic_grid(volume)
    labels = resampled(volume.labels, volume.affine, affine, shape)
    values = np.nan_to_num(painting.by_label, posinf=np.inf, neginf=-np.inf)
    colours = scale.palette(values) * (values != 0)[:, None]
    greys = np.outer(np.linspace(0, 255, _GREYS), np.ones(4)).round().astype(np.uint8)
    greys[0] = greys[:, 3] = 255
    anatomy = np.ceil(volume.anatomy(affine, shape) * (_GREYS - 1)).astype(np.uint8)

    strength = np.where(np.isnan(painting.by_label), -1, np.abs(values))[labels]
    strongest = np.argwhere(strength == strength.max())
    centre = strongest[np.argmin(np.square(strongest - strongest.mean(axis=0)).sum(axis=1))]
    slices = dict(zip("XYZ", shape, strict=True))
    settings = {
        "canvas": "slices",
        "sprite": "anatomy",
        "nbSlice": slices,
        "overlay": {"sprite": "values", "nbSlice": slices},
        "colorMap": {"img": "scale", "min": scale.low, "max": scale.high},
        "numSlice": dict(zip("XYZ", centre.tolist(), strict=True)),
        # Its coordinates count voxels from 1.
        "affine": (affine @ from_matvec(np.eye(3), -np.ones(3))).tolist(),
        "colorBackground": "#FFFFFF",
        "colorFont": "#000000",
        "crosshair": True,
        "flagCoordinates": True,
    }
    html = Template(Path(__file__).with_name("viewer.html").read_text(encoding="utf-8")).substitute(
        widest=_WIDEST,
        anatomy=_sprite(anatomy).uri(greys),
        values=_sprite(labels).uri(colours),
        scale=scale.bar.stencil.uri(scale.colours),
        script=nilearn_file("**/brainsprite.min.js").read_text(encoding="utf-8"),
        settings=json.dumps(settings),
    )
    across, along, up = shape
    return html, 1.1 * max(along, up) / (2 * across + along)


def _cubic_grid(volume: LabelVolume) -> tuple[FloatArray, list[int]]:
    """The affine and shape of a grid that holds the volume, in cubes that lie along the world's axes."""
    corners = apply_affine(volume.affine, [*itertools.product(*((0, n - 1) for n in volume.labels.shape))])
    size = volume.voxel_sizes.min()
    shape = np.ceil(np.ptp(corners, axis=0) / size - 1e-3) + 1
    margins = np.ceil(shape.max() * np.array(_MARGINS))
    affine = from_matvec(size * np.eye(3), corners.min(axis=0) - size * margins)
    return affine, (shape + 2 * margins).astype(int).tolist()


def _sprite(voxels: NDArray[Any]) -> Stencil:
    """The sagittal slices, upright, in rows from left to right."""
    across, along, up = voxels.shape
    per_row = int(np.ceil(np.sqrt(across)))
    slices = np.pad(voxels[..., ::-1], ((0, -across % per_row), (0, 0), (0, 0))).reshape(
        -1, per_row, along, up
    )
    return Stencil(slices.transpose(0, 3, 1, 2).reshape(-1, per_row * along))
