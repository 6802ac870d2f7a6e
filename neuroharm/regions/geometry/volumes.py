"""Atlases as images of labels. Each is read once per process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from neuroharm.regions.geometry.bundled import (
    label_numbers,
    nearest_labels,
    nilearn_file,
    read_volume,
    volume_file,
)
from neuroharm.regions.region import Atlas
from neuroharm.regions.vocabulary import DESIKAN_ONLY

MNI = "MNI152NLin6Asym"
_WHITE_MATTER_DEPTH_MM = 5.0
_SILHOUETTE = 0.7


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

    def anatomy(self, affine: NDArray[np.float64], shape: Sequence[int]) -> NDArray[np.float32]:
        """The background on any grid, from 0 to 1; without an image, the labels' silhouette."""
        data, own_affine, brightest = self._background
        return (
            (np.nan_to_num(resampled(data, own_affine, affine, shape)) / brightest)
            .clip(0, 1)
            .astype(np.float32)
        )

    def anatomy_in_slice(self, axis: int, index: int) -> NDArray[np.float32]:
        affine, shape = self.affine.copy(), list(self.labels.shape)
        affine[:, 3] += index * affine[:, axis]
        shape[axis] = 1
        return self.anatomy(affine, shape).squeeze(axis)

    @cached_property
    def _background(self) -> tuple[NDArray[Any], NDArray[np.float64], float]:
        """Its voxels, their affine, and the value that is shown as white."""
        if self.load_background is None:
            return (self.labels > 0).view(np.uint8), self.affine, 1 / _SILHOUETTE
        image = self.load_background()
        data = np.asarray(image.dataobj)
        sample = resampled(
            data, image.affine, self.affine * [4, 4, 4, 1], [n // 4 + 1 for n in self.labels.shape]
        )
        return (
            data,
            image.affine,
            float(np.percentile(sample[sample > 0], 99.5)) if (sample > 0).any() else 1.0,
        )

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


def resampled(
    data: NDArray[Any], own_affine: NDArray[np.float64], affine: NDArray[np.float64], shape: Sequence[int]
) -> NDArray[Any]:
    """``data`` on another grid, by nearest neighbour, and 0 beyond its own."""
    from scipy.ndimage import affine_transform

    to_own = np.linalg.solve(own_affine, affine)
    return affine_transform(data, to_own[:3], output_shape=tuple(shape), order=0, mode="grid-constant")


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

    return LabelVolume.of(nibabel.as_closest_canonical(read_volume(volume_file(atlas))), MNI, _mni_template)


@cache
def _mni_template() -> Any:
    return read_volume(nilearn_file("datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"))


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
