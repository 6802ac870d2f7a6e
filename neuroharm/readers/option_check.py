"""Checks that the data has what the options name. Of several inputs, it is enough that one has it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from neuroharm.errors import NeuroharmError, UsageError, listing, suggestion
from neuroharm.readers.files.table import RawTable


@dataclass
class OptionCheck:
    is_deferred: bool = False
    n_unselected: int = 0
    """The people whom ``--participant-label`` has removed, from all inputs."""
    _met: set[tuple[str, str]] = field(default_factory=set)
    _unmet: dict[tuple[str, str], NeuroharmError] = field(default_factory=dict)

    def record(self, option: str, value: str, is_met: bool, otherwise: NeuroharmError) -> None:
        if is_met:
            self._met.add((option, value))
        elif self.is_deferred:
            self._unmet.setdefault((option, value), otherwise)
        else:
            raise otherwise

    def record_column(self, option: str, name: str, tables: Sequence[RawTable]) -> None:
        is_met = any(table.named(name) is not None for table in tables)
        hint = "" if is_met else suggestion(name, {name for table in tables for name in table.names if name})
        files = listing(dict.fromkeys(table.label for table in tables), most=3)
        self.record(option, name, is_met, UsageError(f"{option}: no column {name!r} in {files}. {hint}"))

    def finish(self) -> None:
        for request, error in self._unmet.items():
            if request not in self._met:
                raise error
