"""Where a run's work happens, and where its randomness comes from."""

import time
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
from joblib import Parallel, delayed, parallel_config
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from neuroharm.errors import NeuroharmWarning

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Workers(Protocol):
    def map(self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]: ...


@dataclass(frozen=True)
class LocalWorkers:
    """Processes on this machine, one thread each."""

    count: int

    def map(self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
        with parallel_config(backend="loky", inner_max_num_threads=1):
            return Parallel(self.count, return_as="generator")(delayed(work)(item) for item in items)


@dataclass(frozen=True)
class Context:
    """What every analysis is given besides its data. The default runs in this process."""

    seed: int = 0
    resamples: int = 199
    """Null resamples of every test; 0 skips the tests."""
    nprocs: int = 1
    patience: float = 0.0
    """Work that would be done here within this many seconds is not worth starting processes for."""
    cluster: Workers | None = None

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """A stream of its own for each purpose and index, so that results depend on no order of work."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), index])

    def map(self, work: Callable[[Item], Outcome], items: Sequence[Item], label: str) -> Iterator[Outcome]:
        """``work(item)`` for each item, in order, in parallel, with a progress bar on a terminal.

        ``work`` may be sent to other processes: bind its data with ``functools.partial``, and keep items
        small. Consume the outcomes as they come, so that they need not all be in memory.
        """
        console = Console(stderr=True)
        outcomes = self._outcomes(work, items)
        yield from track(
            outcomes,
            label,
            total=len(items),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )

    def _outcomes(self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
        done, foreseen = 0, 0.0
        while not self.cluster and done < len(items):
            if self.nprocs > 1 and len(items) - done > 1 and foreseen >= self.patience:
                break
            start = time.perf_counter()
            outcome = work(items[done])
            done += 1
            foreseen = (time.perf_counter() - start) * (len(items) - done)
            yield outcome
        if done < len(items):
            workers = self.cluster or LocalWorkers(self.nprocs)
            for outcome, messages in workers.map(partial(_elsewhere, work), items[done:]):
                for message in messages:
                    warnings.warn(message, NeuroharmWarning, stacklevel=2)
                yield outcome

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        # A worker that is handed the context works alone, and starts no workers of its own.
        return Context, (self.seed, self.resamples)


def _elsewhere(work: Callable[[Item], Outcome], item: Item) -> tuple[Outcome, list[str]]:
    """Work as the main process would: one thread, so that sums round alike, and no warning lost."""
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", NeuroharmWarning)
        outcome = work(item)
    return outcome, [str(entry.message) for entry in caught if issubclass(entry.category, NeuroharmWarning)]
