"""Sorts a study's regions into layers, each of which one picture can show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from neuroharm.regions.geometry.bundled import label_numbers
from neuroharm.regions.geometry.user_atlas import UserAtlas
from neuroharm.regions.geometry.volumes import LabelVolume, freesurfer_volume
from neuroharm.regions.region import Atlas, Measure, Region

_TISSUE = {"aseg": "Subcortical", "wmparc": "Underlying white-matter"}
ATLAS_TITLES = {"desikan": "Desikan-Killiany", "dkt": "DKT", "destrieux": "Destrieux"}


@dataclass(frozen=True, eq=False)
class Layer:
    """Regions of one atlas and one measure, which therefore cannot overlap."""

    atlas: Atlas | UserAtlas
    measure: Measure | None
    regions: dict[int, str] = field(default_factory=dict)
    """The region's name for each label number."""

    @property
    def volume(self) -> LabelVolume:
        return self.atlas.volume if isinstance(self.atlas, UserAtlas) else freesurfer_volume(self.atlas)

    @property
    def on_surface(self) -> bool:
        return self.atlas in ("desikan", "dkt", "destrieux", "wmparc")

    @property
    def title(self) -> str:
        tissue = "Regional" if isinstance(self.atlas, UserAtlas) else _TISSUE.get(self.atlas, "Cortical")
        atlas = f" ({ATLAS_TITLES[str(self.atlas)]})" if self.atlas in ATLAS_TITLES else ""
        return f"{tissue} {self.measure or 'measure'}{atlas}"


class Placement(NamedTuple):
    layers: tuple[Layer, ...]
    undrawn: tuple[str, ...]
    """The regions that no atlas holds."""


def place(regions: Sequence[Region], atlas: UserAtlas | None = None) -> Placement:
    """Find each region in the user's atlas, or else in FreeSurfer's."""
    layers: dict[tuple[Atlas | UserAtlas, Measure | None], Layer] = {}
    undrawn = []
    own_numbers = atlas.numbers_of(regions) if atlas else [()] * len(regions)
    for region, numbers in zip(regions, own_numbers, strict=True):
        source = atlas if numbers else region.atlas
        if not numbers and region.atlas:
            number = label_numbers(region.atlas).get((region.hemisphere, region.structure))
            numbers = (number,) if number else ()
        if source and numbers:
            layer = layers.setdefault((source, region.measure), Layer(source, region.measure))
            if layer.regions.keys().isdisjoint(numbers):
                layer.regions.update(dict.fromkeys(numbers, region.name))
                continue
        undrawn.append(region.name)
    return Placement(tuple(sorted(layers.values(), key=lambda layer: not layer.on_surface)), tuple(undrawn))
