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
class Account:
    """What became of one file of the input, or of one ``column`` of it."""

    file: str
    column: str | None
    role: str
    """What it was taken for, such as ``region``, ``site`` or ``table of people``."""
    is_used: bool = True
    reason: str = ""
    """Why it is not used, or a detail of how it is. Entries that share all but a name are counted as one."""


@dataclass(frozen=True, slots=True)
class Question:
    """What must be answered before the study is analysed. It can still be loaded and inspected."""

    about: str
    """``group``, ``site`` or a covariate."""
    text: str


@dataclass(frozen=True, slots=True)
class History:
    sources: tuple[str, ...] = ()
    """The inputs' paths."""
    exclusions: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences for the audit and the report. They name no file and no person."""
    accounts: tuple[Account, ...] = ()
    """Every file and column. File names may hold ids, so these stay out of the report."""
    n_unselected: int = 0
    """How many people ``--participant-label`` removed."""
    questions: tuple[Question, ...] = ()

    def extended(self, exclusions: Iterable[Exclusion] = (), notes: Iterable[str] = ()) -> "History":
        return replace(self, exclusions=(*self.exclusions, *exclusions), notes=(*self.notes, *notes))

    def __add__(self, other: "History") -> "History":
        return History(
            self.sources + other.sources,
            self.exclusions + other.exclusions,
            self.notes + other.notes,
            self.accounts + other.accounts,
            self.n_unselected + other.n_unselected,
            self.questions + other.questions,
        )
