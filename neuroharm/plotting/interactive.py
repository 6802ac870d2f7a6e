"""nilearn's slice viewer, made to work offline and to fit any width."""

import re
import warnings
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nibabel.affines import from_matvec

from neuroharm.plotting.brain import Painting, label_of, only_painting
from neuroharm.plotting.montage import Scale
from neuroharm.regions.geometry import UserAtlas
from neuroharm.regions.region import Atlas

_WIDEST = 780
_FRAME_STYLE = (
    "<style>html,body{margin:0;padding:0;overflow:hidden;background:#fff;font:13px Arial,sans-serif}"
    f"body>div{{max-width:{_WIDEST}px;margin:auto}}"
    "canvas{display:block;cursor:crosshair}</style>"
)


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
    """Three linked slices to click through, by nilearn's ``view_img``. Options are as for ``plot_brain``."""
    painting = only_painting(values, atlas)
    html, aspect = slice_viewer(painting, Scale.of(values, label_of(values, None), signed, limit))
    return Page(html, height=round(_WIDEST * aspect) + 50)


def slice_viewer(painting: Painting, scale: Scale) -> tuple[str, float]:
    """Its HTML, and the height of its slices as a share of their width."""
    from nilearn.plotting import view_img

    volume = painting.volume.coarse if painting.layers else painting.volume
    # It writes its labels and colour bar over the slices, so they get a margin.
    margins = np.ceil(max(volume.labels.shape) * np.array([0.11, 0.17, 0.06])).astype(int)
    affine = volume.affine @ from_matvec(np.eye(3), -margins)
    labels, background = (
        np.pad(array, np.c_[margins, margins]) for array in (volume.labels, volume.background)
    )
    image = painting.image(replace(volume, labels=labels, affine=affine, stored_affine=None))
    strength = np.nan_to_num(np.abs(painting.by_label), nan=-1)[labels]
    strongest = np.argwhere(strength == strength.max())
    centre = strongest[np.argmin(np.square(strongest - strongest.mean(axis=0)).sum(axis=1))]
    with warnings.catch_warnings():
        # It remarks on empty maps, and on its own use of masked arrays.
        warnings.simplefilter("ignore")
        view = view_img(
            image,
            bg_img=Nifti1Image(background, affine),
            cut_coords=(affine @ [*centre, 1])[:3].tolist(),
            cmap=scale.colours,
            vmin=scale.low,
            vmax=scale.high,
            symmetric_cmap=scale.low < 0,
            threshold=0,
            black_bg=False,
            dim=0,
            resampling_interpolation="nearest",
        )
    html = re.sub(r"<link\b[^>]*>", "", view.get_standalone())
    # Its element ids are random, and the same run should give the same file.
    html = re.sub(r"(?<=\w-)[0-9a-f]{32}\b", "brain", html)
    across, along, up = volume.voxel_sizes * labels.shape
    aspect = 1.1 * max(along, up) / (2 * across + along)
    return html.replace("</head>", f"{_FRAME_STYLE}</head>", 1), float(aspect)
