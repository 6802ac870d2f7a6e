"""Where the columns of a study of images lie."""

from dataclasses import dataclass, field

import numpy as np

from neuroharm.regions.region import Region
from neuroharm.study.columns import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """A 2-D or 3-D mask whose true cells, in C order, are a study's columns."""

    mask: BoolArray
    affine: FloatArray = field(default_factory=lambda: np.eye(4))

    def regions(self) -> tuple[Region, ...]:
        names = ("voxel_" + "_".join(map(str, index)) for index in np.argwhere(self.mask).tolist())
        return tuple(Region(name, name, name) for name in names)

    def unmask(self, values: FloatArray, fill: float = 0.0) -> FloatArray:
        """Put the last axis of ``values`` back on the grid."""
        images = np.full((*values.shape[:-1], *self.mask.shape), fill, dtype=values.dtype)
        images[..., self.mask] = values
        return images

    def matches(self, other: "VoxelGrid") -> bool:
        """Whether the voxels lie at the same places, to a micrometre. The masks may differ."""
        return self.mask.shape == other.mask.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def keeping(self, columns: BoolArray) -> "VoxelGrid":
        mask = self.mask.copy()
        mask[self.mask] = columns
        return VoxelGrid(mask, self.affine)
