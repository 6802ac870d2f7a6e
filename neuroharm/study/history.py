"""Where a study came from, and what was left out or assumed on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Exclusion:
    """A scan (no ``region``), a region (no ``participant_id``) or one cell (both) that was left out."""

    reason: str
    participant_id: str | None = None
    session_id: str | None = None
    dataset: str | None = None
    region: str | None = None


@dataclass(frozen=True, slots=True)
class History:
    sources: tuple[str, ...] = ()
    """The inputs' paths."""
    exclusions: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences for the audit and the report."""

    def extended(self, exclusions: Iterable[Exclusion] = (), notes: Iterable[str] = ()) -> "History":
        return replace(self, exclusions=(*self.exclusions, *exclusions), notes=(*self.notes, *notes))
