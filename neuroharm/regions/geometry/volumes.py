"""Atlases as images of labels. Each is read once per process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from neuroharm.regions.geometry.bundled import label_numbers, nearest_labels, volume_file
from neuroharm.regions.region import Atlas
from neuroharm.regions.vocabulary import DESIKAN_ONLY

MNI = "MNI152NLin6Asym"
_WHITE_MATTER_DEPTH_MM = 5.0


@dataclass(frozen=True, eq=False)
class LabelVolume:
    """Labels on a grid whose axes run to the right, the front and the top. Label 0 is no region."""

    labels: NDArray[Any]
    affine: NDArray[np.float64]
    template: str
    """The ``tpl-`` label of its space."""
    load_background: Callable[[], Any] | None = None
    """Gives an anatomical image of that space, on any grid."""
    stored_affine: NDArray[np.float64] | None = None
    """The affine of the file that it came from, whose axes may run otherwise."""

    @classmethod
    def of(cls, image: Any, template: str, load_background: Callable[[], Any] | None = None) -> Self:
        from nibabel import as_closest_canonical

        upright = as_closest_canonical(image)
        return cls(
            np.asfortranarray(upright.dataobj), upright.affine, template, load_background, image.affine
        )

    @cached_property
    def background(self) -> NDArray[np.float32]:
        """Anatomy on the grid of the labels, from 0 to 1; without an image, the labels' silhouette."""
        if self.load_background is None:
            return np.where(self.labels > 0, np.float32(0.7), np.float32(0))
        from nilearn.image import resample_img

        image = resample_img(self.load_background(), self.affine, self.labels.shape, "nearest")
        anatomy = np.nan_to_num(np.asarray(image.dataobj, dtype=np.float32), copy=False)
        coarse = anatomy[::2, ::2, ::2]
        brightest = np.percentile(coarse[coarse > 0], 99.5) if (coarse > 0).any() else 1.0
        return np.clip(anatomy / np.float32(brightest), 0, 1)

    @cached_property
    def highest(self) -> int:
        return int(self.labels.max())

    @cached_property
    def voxel_sizes(self) -> NDArray[np.float64]:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @cached_property
    def coarse(self) -> "LabelVolume":
        """Every second voxel along each axis whose voxels are under 1.5 mm."""
        steps = np.where(self.voxel_sizes < 1.5, 2, 1)
        labels = np.asfortranarray(self.labels[tuple(slice(None, None, step) for step in steps)])
        return replace(self, labels=labels, affine=self.affine * [*steps, 1], stored_affine=None)


def numbered_voxels(mask: NDArray[np.bool_], affine: NDArray[np.float64]) -> LabelVolume:
    """A volume in which the voxels of a 2-D or 3-D mask, in C order, are labels 1, 2, 3 and so on."""
    import nibabel

    labels = np.zeros(mask.shape, dtype=np.int32)
    labels[mask] = np.arange(1, mask.sum() + 1)
    return LabelVolume.of(nibabel.Nifti1Image(np.atleast_3d(labels), affine), "study")


@cache
def freesurfer_volume(atlas: Atlas) -> LabelVolume:
    """An atlas in MNI space, with the aseg structures."""
    if atlas == "aseg":
        return freesurfer_volume("desikan")
    if atlas in ("dkt", "wmparc"):
        desikan = freesurfer_volume("desikan")
        derive = _as_dkt if atlas == "dkt" else _as_wmparc
        return LabelVolume(derive(desikan.labels), desikan.affine, MNI, _mni_template)
    import nibabel

    return LabelVolume.of(nibabel.as_closest_canonical(nibabel.load(volume_file(atlas))), MNI, _mni_template)


@cache
def _mni_template() -> Any:
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(resolution=1)


def _as_dkt(desikan: NDArray[Any]) -> NDArray[Any]:
    labels = desikan.copy(order="F")
    for side in ("left", "right"):
        dropped = np.isin(desikan, [label_numbers("desikan")[side, name] for name in DESIKAN_ONLY])
        kept = np.isin(desikan, _cortex_of("dkt", side))
        labels[dropped] = nearest_labels(np.argwhere(dropped), np.argwhere(kept), desikan[kept])
    return labels


def _as_wmparc(desikan: NDArray[Any]) -> NDArray[Any]:
    """As FreeSurfer defines it: white matter takes the label of cortex within 5 mm (Salat et al. 2009)."""
    labels = np.zeros_like(desikan)
    for side in ("left", "right"):
        white = desikan == label_numbers("aseg")[side, "Cerebral-White-Matter"]
        cortex = np.isin(desikan, _cortex_of("desikan", side))
        labels[white] = nearest_labels(
            np.argwhere(white), np.argwhere(cortex), desikan[cortex], _WHITE_MATTER_DEPTH_MM
        )
    return labels


def _cortex_of(atlas: Atlas, side: str) -> list[int]:
    return [number for (hemisphere, _), number in label_numbers(atlas).items() if hemisphere == side]
