"""Every brain map as a NIfTI file with its sidecar."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from neuroharm.outputs.region_maps import region_maps
from neuroharm.outputs.tsv import write_json
from neuroharm.plotting.brain import Brain, Painting
from neuroharm.regions.geometry import UserAtlas
from neuroharm.results import Results


def write_maps(results: Results, folder: Path, atlas: UserAtlas | None = None) -> None:
    """The group's maps, under ``tpl-<space>/anat``."""
    brain = Brain(results.regions, atlas, grid=results.grid)
    for entry in region_maps(results):
        description = f"{entry.label}: {entry.of}" if entry.of else entry.label
        for painting, desc in described_paintings(brain, entry.values, entry.desc):
            template = f"tpl-{painting.volume.template}"
            write_image(painting, folder / template / "anat" / f"{template}_desc-{desc}", description)


def described_paintings(brain: Brain, values: pd.Series, desc: str) -> Iterator[tuple[Painting, str]]:
    """A map's images, with ``desc-`` labels that name the measure and atlas where there are several."""
    paintings = brain.paintings(values)
    for painting in paintings:
        if len(paintings) == 1:
            yield painting, desc
        else:
            layer = painting.layers[0]
            atlas = layer.atlas if isinstance(layer.atlas, str) else "custom"
            yield painting, f"{desc}{atlas.capitalize()}{(layer.measure or '').capitalize()}"


def write_image(painting: Painting, stem: Path, description: str) -> None:
    """``statmap`` is only a proposed suffix. Under a standard one, queries would return a map as anatomy."""
    packaged = any(isinstance(layer.atlas, str) for layer in painting.layers)
    sidecar = {
        "Description": f"{description}. Voxels without a value are 0.",
        "SkullStripped": True,
        **({"Anatomy": "FreeSurfer's cvs_avg35_inMNI152"} if packaged else {"SpatialReference": "orig"}),
        "Contents": [layer.title for layer in painting.layers] or ["Voxels"],
    }
    write_json(sidecar, stem.with_name(f"{stem.name}_statmap.json"))
    painting.save(stem.with_name(f"{stem.name}_statmap.nii.gz"), painting.volume.coarse if packaged else None)
