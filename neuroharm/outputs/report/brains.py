"""A run's maps as figures."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from neuroharm.outputs.region_maps import RegionMap, region_maps
from neuroharm.outputs.report.blocks import Block, Figure, Paragraph, Viewer
from neuroharm.outputs.report.wording import count, joined, whole
from neuroharm.plotting.brain import Brain
from neuroharm.plotting.interactive import slice_viewer
from neuroharm.plotting.montage import Row, Scale, condensed, draw_rows
from neuroharm.plotting.regions import plot_regions
from neuroharm.plotting.style import to_svg
from neuroharm.regions.geometry import UserAtlas
from neuroharm.regions.geometry.surfaces import find_annotations
from neuroharm.results import Results
from neuroharm.study import VoxelGrid

_FAINT_PERCENT = 20
_TALLEST_FIGURE = 8.5
"""Inches. This bounds the size of the page, however many groups or folds there are."""


class Brains:
    def __init__(self, results: Results, atlas: UserAtlas | None) -> None:
        annotations = find_annotations(results.provenance.get("Sources", ()))
        self.brain = Brain(results.regions, atlas, annotations, results.grid)
        self.maps = region_maps(results)
        self.unit = "voxel" if results.grid else "region"

    def of_kind(self, *kinds: str) -> list[RegionMap]:
        return [entry for entry in self.maps if entry.kind in kinds]

    @cached_property
    def leading(self) -> RegionMap | None:
        """The map that best answers the study's question."""
        return next(iter(self.of_kind("effect", "deviation", "meanZ") or self.maps), None)

    def figure(self, entry: RegionMap, title: str, caption: str) -> Figure:
        """On the brain if any region can be placed there, else as bars."""
        if self.brain.is_drawable:
            drawn = draw_rows(self.brain.rows(entry.values), _scale([entry]))
            caption = " ".join([caption, *self.brain.caveats])
        else:
            drawn = plot_regions(entry.values, entry.label)
            caption += " No atlas holds these regions, so the largest values are drawn as bars."
        return Figure(f"map_{entry.desc}", title, caption, to_svg(drawn))

    def compared(self, maps: Sequence[RegionMap], title: str, caption: str, prefix: str = "") -> list[Block]:
        """Several maps in one figure, small and on one scale."""
        if not maps or not self.brain.is_drawable:
            return []
        if len(maps) == 1:
            return [self.figure(maps[0], title, caption)]

        def rows_of(entry: RegionMap) -> list[Row]:
            return condensed(prefix + entry.of, self.brain.rows(entry.values), same_views=not self.brain.grid)

        first = rows_of(maps[0])
        shown = maps[: max(2, int(_TALLEST_FIGURE / sum(row.height for row in first)))]
        if len(shown) < len(maps):
            caption += f" The first {len(shown)} of {len(maps)} are shown; the NIfTI files hold them all."
        if not first[0].captioned:
            caption += f" {_views_in_words(first)}"
        drawn = draw_rows([*first, *(row for entry in shown[1:] for row in rows_of(entry))], _scale(shown))
        return [
            Figure(f"maps_{maps[0].kind}", title, " ".join([caption, *self.brain.caveats]), to_svg(drawn))
        ]

    def viewer(self) -> list[Block]:
        """The interactive view of the leading map."""
        if not (entry := self.leading) or not self.brain.is_drawable:
            return []
        painting = max(self.brain.paintings(entry.values), key=lambda p: np.isfinite(p.by_label).sum())
        contents = joined(layer.title[0].lower() + layer.title[1:] for layer in painting.layers)
        caption = f"Colours: {entry.label}{entry.of and ' in ' + entry.of}{contents and ', for ' + contents}."
        return [Viewer(caption, *slice_viewer(painting, _scale([entry])))]

    def undrawn(self) -> list[Block]:
        if not self.maps or not (names := self.brain.undrawn):
            return []
        return [
            Paragraph(
                f"{count(len(names), 'region')} cannot be drawn on the brain, though analysed like "
                "any other: "
                f"{joined(names, most=500)}. To draw another atlas, give --atlas-image and --atlas-labels."
            )
        ]

    def in_words(self, names: Iterable[str]) -> list[str]:
        """Regions as a sentence names them, with left and right together."""
        if grid := self.brain.grid:
            return [_voxel_in_words(name, grid) for name in names]
        regions = {region.name: region for region in self.brain.regions}
        mixed = len({layer.measure for layer in self.brain.placement.layers if layer.on_surface}) > 1
        found: dict[str, set[str]] = {}
        for region in map(regions.__getitem__, names):
            if region.hemisphere and region.atlas not in (None, "wmparc"):
                name = f"{region.structure} {region.measure}" if mixed else region.structure
                found.setdefault(name, set()).add(region.hemisphere)
            else:
                found[region.name] = set()
        return [
            f"{'bilateral' if len(sides) > 1 else ''.join(sides)} {name}".strip()
            for name, sides in found.items()
        ]


def _voxel_in_words(name: str, grid: VoxelGrid) -> str:
    index = [*map(int, name.split("_")[1:]), 0][:3]
    return f"{name} (at {', '.join(map(whole, (grid.affine @ [*index, 1])[:3]))} mm)"


def _views_in_words(rows: Sequence[Row]) -> str:
    views = [tile.view for row in rows for tile in row.tiles]
    captions = dict.fromkeys(view.caption.lower() for view in views)
    sides = " In slices, left is left." * any(view.sided for view in views)
    return f"Views: {', '.join(captions)}.{sides}"


def _scale(maps: Sequence[RegionMap]) -> Scale:
    values = np.concatenate([entry.values.to_numpy() for entry in maps])
    # Stretched over chance's few percent alone, the scale would make noise look like disease.
    is_faint = maps[0].kind == "extreme" and np.nanmax(values) < _FAINT_PERCENT
    return Scale.of(values, maps[0].label, any(m.signed for m in maps), _FAINT_PERCENT if is_faint else None)
