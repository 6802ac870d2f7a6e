"""A run's maps as figures."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from neuroharm.plotting.brain import Brain
from neuroharm.plotting.interactive import slice_viewer
from neuroharm.plotting.montage import Row, Scale, condensed, draw_rows
from neuroharm.plotting.regions import draw_bars
from neuroharm.plugin.report.blocks import Paragraph, RegionMap, ReportBlock, ReportFigure, Viewer
from neuroharm.plugin.report.numbers import whole
from neuroharm.plugin.report.wording import count, joined
from neuroharm.regions.geometry import UserAtlas
from neuroharm.regions.geometry.surfaces import find_annotations
from neuroharm.results import Results
from neuroharm.study import VoxelGrid

_TALLEST_FIGURE = 8.5
"""Inches. This bounds the size of the page, however many groups or folds there are."""


class Brains:
    """Draws the maps that a run's analyses offer, on the study's atlas."""

    def __init__(self, results: Results, maps: Sequence[RegionMap], atlas: UserAtlas | None) -> None:
        annotations = find_annotations(results.provenance.get("Sources", ()))
        self.brain = Brain(results.regions, atlas, annotations, results.grid)
        self.maps = maps
        self.unit = "voxel" if results.grid else "region"

    def of_kind(self, *kinds: str) -> list[RegionMap]:
        return [entry for entry in self.maps if entry.kind in kinds]

    @cached_property
    def leading(self) -> RegionMap | None:
        """The map that best answers the study's question. Where that was tested in vain, there is none."""
        leading = [entry for entry in self.maps if entry.leads] or self.maps
        tested = [entry for entry in leading if entry.significant is not None]
        return next((entry for entry in tested or leading if entry.shown.any()), None)

    def figure(self, entry: RegionMap, title: str, caption: str) -> ReportFigure:
        """On the brain if any region can be placed there, else as bars."""
        if self.brain.is_drawable:
            drawn = draw_rows(self.brain.rows(entry.shown), _scale([entry]))
            caption = " ".join([caption, *self.brain.caveats])
        else:
            drawn = draw_bars(
                entry.shown[entry.shown != 0] if entry.shown.any() else entry.shown, entry.label
            )
            caption += " No atlas holds these regions, so the largest values are drawn as bars."
        return ReportFigure.of(f"map_{entry.desc}", title, caption, drawn)

    def compared(
        self, maps: Sequence[RegionMap], title: str, caption: str, prefix: str = ""
    ) -> list[ReportBlock]:
        """Several maps in one figure, small and on one scale."""
        if not maps or not self.brain.is_drawable:
            return []
        if len(maps) == 1:
            return [self.figure(maps[0], title, caption)]

        def rows_of(entry: RegionMap) -> list[Row]:
            return condensed(prefix + entry.of, self.brain.rows(entry.shown), same_views=not self.brain.grid)

        first = rows_of(maps[0])
        shown = maps[: max(2, int(_TALLEST_FIGURE / sum(row.height for row in first)))]
        if len(shown) < len(maps):
            caption += f" The first {len(shown)} of {len(maps)} are shown; the NIfTI files hold them all."
        if not first[0].captioned:
            caption += f" {_views_in_words(first)}"
        drawn = draw_rows([*first, *(row for entry in shown[1:] for row in rows_of(entry))], _scale(shown))
        return [
            ReportFigure.of(f"maps_{maps[0].kind}", title, " ".join([caption, *self.brain.caveats]), drawn)
        ]

    def viewer(self) -> list[ReportBlock]:
        """The interactive view of the leading map."""
        if not (entry := self.leading) or not self.brain.is_drawable:
            return []
        painting = max(
            self.brain.paintings(entry.shown), key=lambda p: np.count_nonzero(np.nan_to_num(p.by_label))
        )
        contents = joined(layer.title[0].lower() + layer.title[1:] for layer in painting.layers)
        caption = f"Colours: {entry.label}{entry.of and ' in ' + entry.of}{contents and ', for ' + contents}."
        return [Viewer(caption, *slice_viewer(painting, _scale([entry])))]

    def undrawn(self) -> list[ReportBlock]:
        if not self.maps or not (names := self.brain.undrawn):
            return []
        return [
            Paragraph(
                f"{count(len(names), 'region')} cannot be drawn on the brain, though analysed like "
                "any other: "
                f"{joined(names, most=500)}. To draw another atlas, give --atlas-image and --atlas-labels."
            )
        ]

    def labels(self, names: Iterable[str]) -> list[str]:
        """Regions as a table or a figure names them."""
        labels = {} if self.brain.grid else self.brain.labels
        return [labels.get(name, name) for name in names]

    def in_words(self, names: Iterable[str]) -> list[str]:
        """Regions as a sentence names them, with left and right together."""
        if grid := self.brain.grid:
            return [_voxel_in_words(name, grid) for name in names]
        regions = {region.name: region for region in self.brain.regions}
        found: dict[str, set[str]] = {}
        for region in map(regions.__getitem__, names):
            words = region.label[0].lower() + region.label[1:] if region.label != region.name else region.name
            side, _, rest = words.partition(" ")
            is_sided = region.label != region.name and side in ("left", "right")
            found.setdefault(rest if is_sided else words, set()).update([side] * is_sided)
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
    least = maps[0].least_limit
    limit = least if np.nanmax(np.abs(values)) < least else None
    return Scale.of(values, maps[0].label, any(m.signed for m in maps), limit)
