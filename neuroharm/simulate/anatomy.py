"""Typical size, spread and ageing of each simulated structure. Sizes are round figures for a young adult."""

from dataclasses import dataclass

import numpy as np

from neuroharm.regions.region import Region
from neuroharm.regions.vocabulary import ASEG_MIDLINE, ASEG_PAIRED, DESIKAN
from neuroharm.study import FloatArray

_ASEG_VOLUMES = (
    *(7000, 350, 15000, 55000, 7800, 3700, 5200, 1900, 4200, 1650, 550, 4100),
    *(1000, 1700, 21000, 950, 500, 550, 560, 880),
)
_CORTEX_VOLUMES = (
    2600, 2000, 6500, 3200, 1900, 10000, 13500, 11500, 2600, 12000, 7700, 6800, 5400, 12000, 2200, 3800,
    4500, 2500, 4000, 2300, 9800, 3300, 13500, 10200, 2400, 16500, 23000, 13500, 12500, 11000, 1000, 2500,
    1100, 7000,
)  # fmt: skip
_VOLUME = dict(zip((*ASEG_PAIRED, *ASEG_MIDLINE, *DESIKAN), (*_ASEG_VOLUMES, *_CORTEX_VOLUMES), strict=True))
TYPICAL_THICKNESS = 2.5


def region_names(measure: str = "volume") -> list[str]:
    """The 32 aseg volumes, then the 68 Desikan-Killiany regions in ``measure``."""
    paired = [f"{side}-{structure}" for side in ("Left", "Right") for structure in ASEG_PAIRED]
    cortex = [f"{side}_{structure}_{measure}" for side in ("lh", "rh") for structure in DESIKAN]
    return [*paired, *ASEG_MIDLINE, *cortex]


@dataclass(frozen=True)
class Anatomy:
    """Per region, on the log scale."""

    typical: FloatArray
    spread: FloatArray
    change_per_decade: FloatArray
    head_exponent: FloatArray

    @classmethod
    def of(cls, regions: tuple[Region, ...]) -> "Anatomy":
        return cls(*np.array([_traits(region) for region in regions]).T)


def _traits(region: Region) -> tuple[float, float, float, float]:
    volume = _VOLUME.get(region.structure, 5000)
    if region.measure == "thickness":
        return np.log(TYPICAL_THICKNESS), 0.05, -0.015, 0.0
    if region.measure == "area":
        return np.log(volume / TYPICAL_THICKNESS), 0.1, -0.01, 0.8
    if "Ventricle" in region.structure or "Lat-Vent" in region.structure:
        # A wide spread on the log scale is what skews the ventricles.
        return np.log(volume), 0.38, 0.15, 1.2
    return np.log(volume), 0.08 if region.atlas == "aseg" else 0.11, -0.025, 0.8
