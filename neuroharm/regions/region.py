"""One measured column of a study."""

from dataclasses import dataclass
from typing import Literal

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
