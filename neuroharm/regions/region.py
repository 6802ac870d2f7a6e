"""One measured column of a study."""

from dataclasses import dataclass
from typing import Literal

from neuroharm.regions import titles, vocabulary

Measure = Literal["volume", "thickness", "area"]
Atlas = Literal["aseg", "desikan", "dkt", "destrieux", "wmparc"]
Hemisphere = Literal["left", "right"]


@dataclass(frozen=True, slots=True)
class Region:
    """A region and what was measured in it. Whatever is unknown is ``None``."""

    name: str
    """The column's name in every output, such as ``lh_insula_volume``."""
    structure: str
    """The name without side or measure, such as ``insula``."""
    group: str
    """Regions that share this are selected together: by default a left/right pair of one measure."""
    hemisphere: Hemisphere | None = None
    measure: Measure | None = None
    atlas: Atlas | None = None

    @property
    def scales_with_head(self) -> bool:
        return self.measure in ("volume", "area")

    @property
    def is_total(self) -> bool:
        """Whether it is a sum or mean over other regions, such as total grey matter."""
        return self.structure in vocabulary.TOTALS

    @property
    def is_minor(self) -> bool:
        """Whether it is one of aseg's small or unreliable labels, such as a vessel or the choroid plexus."""
        return self.atlas == "aseg" and self.structure not in (
            *vocabulary.ASEG_PAIRED,
            *vocabulary.ASEG_MIDLINE,
        )

    @property
    def label(self) -> str:
        """The name in words, such as ``Left insula thickness``. Other atlases keep their own."""
        if not (self.atlas or self.is_total):
            return self.name
        words = titles.TITLES.get(self.structure) or self.structure.replace("_", " ")
        if self.atlas == "wmparc" and self.structure in vocabulary.DESIKAN:
            words += " white matter"
        elif self.atlas in ("desikan", "dkt", "destrieux") and self.measure:
            words += f" {self.measure}"
        return f"{self.hemisphere.title()} {words}" if self.hemisphere else words[0].upper() + words[1:]

    @property
    def unit(self) -> str:
        """FreeSurfer's unit for this region, such as ``mm³``. It is empty for other atlases."""
        return titles.UNITS.get(self.measure or "", "") if self.atlas or self.is_total else ""

    @property
    def label_with_unit(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label
