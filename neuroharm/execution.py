"""Where a run's work happens, and where its randomness comes from."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed, parallel_config
from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Context:
    """What every analysis is given besides its data. The default runs in this process."""

    seed: int = 0
    resamples: int = 199
    """Null resamples of every test; 0 skips the tests."""
    nprocs: int = 1

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """A stream of its own for each purpose and index, so that results depend on no order of work."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), index])

    def map(self, work: Callable[[Item], Outcome], items: Sequence[Item], label: str) -> Iterator[Outcome]:
        """``work(item)`` for each item, in order, in parallel, with a progress bar on a terminal.

        ``work`` may be sent to other processes: bind its data with ``functools.partial``, and keep items
        small. Consume the outcomes as they come, so that they need not all be in memory.
        """
        outcomes: Iterable[Outcome]
        if self.nprocs == 1 or len(items) == 1:
            outcomes = map(work, items)
        else:
            with parallel_config(backend="loky", inner_max_num_threads=1):
                outcomes = Parallel(self.nprocs, return_as="generator")(delayed(work)(item) for item in items)
        console = Console(stderr=True)
        yield from track(
            outcomes,
            label,
            total=len(items),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
