"""A run's maps as figures."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from neuroharm.outputs.region_maps import RegionMap, region_maps
from neuroharm.outputs.report.blocks import Block, Figure, Paragraph, Viewer
from neuroharm.outputs.report.wording import count, joined
from neuroharm.plotting.brain import Brain
from neuroharm.plotting.interactive import viewer_html
from neuroharm.plotting.montage import Scale, condensed, draw_rows
from neuroharm.plotting.regions import plot_regions
from neuroharm.plotting.style import to_svg
from neuroharm.regions.geometry import UserAtlas
from neuroharm.regions.geometry.surfaces import find_annotations
from neuroharm.results import Results

_MOST_SMALL_ROWS = 8
"""In one figure. This bounds the size of the page, however many groups or folds there are."""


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
        return Figure(f"map_{entry.desc}", title, caption, to_svg(drawn))

    def compared(self, maps: Sequence[RegionMap], title: str, caption: str, prefix: str = "") -> list[Block]:
        """Several maps in one figure, small and on one scale."""
        if not maps or not self.brain.is_drawable:
            return []
        if len(maps) == 1:
            return [self.figure(maps[0], title, caption)]
        parts = [condensed(prefix + maps[0].of, self.brain.rows(maps[0].values))]
        shown = maps[: max(2, _MOST_SMALL_ROWS // len(parts[0]))]
        parts += [condensed(prefix + entry.of, self.brain.rows(entry.values)) for entry in shown[1:]]
        if len(shown) < len(maps):
            caption += f" The first {len(shown)} of {len(maps)} are shown; the NIfTI files hold them all."
        if not self.brain.grid:
            caption += " The views are those of Figure 1."
        drawn = draw_rows([row for part in parts for row in part], _scale(shown))
        return [
            Figure(f"maps_{maps[0].kind}", title, " ".join([caption, *self.brain.caveats]), to_svg(drawn))
        ]

    def explorer(self) -> list[Block]:
        """The interactive view of the leading map, and what no map could show."""
        blocks: list[Block] = []
        if self.leading and self.brain.is_drawable:
            entry = self.leading
            painting = max(self.brain.paintings(entry.values), key=lambda p: np.isfinite(p.by_label).sum())
            contents = joined(layer.title[0].lower() + layer.title[1:] for layer in painting.layers)
            caption = f"{entry.label}{entry.of and ', ' + entry.of}{contents and ': ' + contents}."
            blocks.append(Viewer(caption, viewer_html(painting, _scale([entry]))))
        if self.maps and (undrawn := self.brain.undrawn):
            blocks.append(
                Paragraph(
                    f"{count(len(undrawn), 'region')} cannot be drawn on the brain, though every analysis and "
                    f"table includes them: {joined(undrawn, most=500)}. To draw another atlas, give "
                    "--atlas-image and --atlas-labels."
                )
            )
        return blocks


def _scale(maps: Sequence[RegionMap]) -> Scale:
    values = np.concatenate([entry.values.to_numpy() for entry in maps])
    return Scale.of(values, maps[0].label, any(entry.signed for entry in maps))
