"""The one record to which every stage adds what it assumes, leaves out or has to ask about an input."""

from dataclasses import dataclass, field
from itertools import repeat

from neuroharm.errors import NeuroharmError, UsageError, count, listing, pasteable
from neuroharm.readers.options import ReadOptions
from neuroharm.study import Account, Exclusion, History, IntArray
from neuroharm.study.history import Question


@dataclass
class Ledger:
    options: ReadOptions
    demands: dict[str, NeuroharmError | None] | None = None
    """Shared by several inputs: for each option, the error if no input has met it so far."""
    notes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    accounts: dict[tuple[str, str | None], Account] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)
    """Why each damaged scan cannot be trusted."""
    losses: list[tuple[IntArray, str, str | None]] = field(default_factory=list)
    """The scans, reason and column of what else they lose. Their ids can change until the end."""
    exclusions: list[Exclusion] = field(default_factory=list)
    """Of rows that are not scans, and of regions."""
    n_unselected: int = 0

    def note(self, text: str) -> None:
        self.notes.append(text)

    def ask(self, about: str, text: str) -> None:
        self.questions.append(Question(about, text))

    def account(self, file: object, column: str | None, role: str, unused: str = "", how: str = "") -> None:
        """Say what became of a file or column, or why it is ``unused``. The last word counts."""
        self.accounts[str(file), column] = Account(str(file), column, role, not unused, unused or how)

    def pass_over(self, file: object, columns: tuple[str, ...], why: str) -> None:
        for column in (None, *columns):
            self.account(file, column, "other" if columns else "other file", why)

    def require(self, option: str, is_met: object, problem: str, error: type = UsageError) -> None:
        """The data must have what an option names. Of several inputs, it is enough that one has it."""
        if self.demands is not None:
            self.demands[option] = None if is_met else self.demands.get(option, error(f"{option}: {problem}"))
        elif not is_met:
            raise error(f"{option}: {problem}")

    def history(self, sources: tuple[str, ...], ids: list) -> History:
        """``ids`` holds the scans' people, sessions and data sets."""
        lost = [Exclusion(why, *(x[scan] for x in ids)) for scan, why in sorted(self.faults.items())]
        lost += self.exclusions
        for rows, why, name in self.losses:
            lost += map(Exclusion, repeat(why), *(x[rows] for x in ids), repeat(name))
        if faults := listing(dict.fromkeys(self.faults.values()), 3):
            self.notes.insert(0, f"{count(len(self.faults), 'scan')} could not be read: {faults}.")
        accounts, questions = tuple(self.accounts.values()), tuple(self.questions)
        return History(sources, tuple(lost), tuple(self.notes), accounts, questions=questions)


def either(option: str, *values: object) -> str:
    """An option with each value that would answer a question, ready to paste."""
    return " or ".join(pasteable(option, value) for value in values)
