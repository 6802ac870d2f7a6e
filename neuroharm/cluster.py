"""Sends a run's work to a Dask cluster."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from neuroharm.errors import ClusterError, UsageError
from neuroharm.execution import Item, Outcome

_CONNECT_SECONDS = 10
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DaskWorkers:
    client: Any

    def map(self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
        import cloudpickle
        from distributed import KilledWorker

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # The data travels once, as a task: unlike scattered data, that survives the loss of a worker.
            shared = self.client.submit(bytes, cloudpickle.dumps(work), pure=False)
            futures = [
                self.client.submit(_call, shared, cloudpickle.dumps(item), pure=False) for item in items
            ]
        try:
            while futures:
                yield futures.pop(0).result()
        except KilledWorker as error:
            raise ClusterError(
                "One task killed several Dask workers in turn. Give them more memory."
            ) from error
        except CancelledError as error:
            raise ClusterError(
                "The Dask scheduler went away during the run. Restart it and rerun."
            ) from error
        except ModuleNotFoundError as error:
            raise ClusterError(
                f"A Dask worker lacks the module {error.name!r}. Start the workers from this environment."
            ) from error


def _call(work: bytes, item: bytes) -> Any:
    return pickle.loads(work)(pickle.loads(item))


@contextmanager
def connected(address: str) -> Iterator[DaskWorkers]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: install neuroharm with its `cluster` extra.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address}: {error}. Check the address that `dask scheduler` "
            "printed, or leave out --scheduler to run on this machine."
        ) from None
    with client:
        if not client.nthreads():
            log.info("Waiting for a worker to join the Dask scheduler at %s", address)
        yield DaskWorkers(client)
