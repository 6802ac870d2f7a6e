"""Sends a run's work to a Dask cluster."""

import asyncio
import logging
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from neuroharm.errors import ClusterError, UsageError
from neuroharm.execution import Item, Outcome

_CONNECT_SECONDS = 10
_ADDRESS = re.compile(r"(?:[a-z]+://)?(?:[\w.-]+|\[[\da-fA-F:.]+\]):(?P<port>[0-9]{1,5})")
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


async def _greet(address: str) -> None:
    """Dask's own client waits for ever on a port that some other program holds."""
    from distributed import Security
    from distributed.comm import connect

    greeting = connect(address, _CONNECT_SECONDS, **Security().get_connection_args("client"))
    comm = await asyncio.wait_for(greeting, _CONNECT_SECONDS)
    await comm.close()


def checked_address(address: str) -> str:
    """Dask would take any word for a host, look it up on the network, and guess the port."""
    if not ((match := _ADDRESS.fullmatch(address)) and 0 < int(match["port"]) < 2**16):
        raise UsageError(
            f"--scheduler needs a host and a port, such as tcp://127.0.0.1:8786, not {address!r}. "
            "For this machine's cores, use --nprocs."
        )
    return address


@contextmanager
def connected(address: str) -> Iterator[DaskWorkers]:
    checked_address(address)
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: install neuroharm with its `cluster` extra.") from None
    try:
        # In a thread, since Jupyter already runs an event loop in this one.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _greet(address)).result()
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        why = str(error) or f"no reply in {_CONNECT_SECONDS} s"
        raise ClusterError(
            f"No Dask scheduler answers at {address}: {why}. Check the address that `dask scheduler` "
            "printed, or leave out --scheduler to run on this machine."
        ) from None
    with client:
        if not client.nthreads():
            log.info("Waiting for a worker to join the Dask scheduler at %s", address)
        yield DaskWorkers(client)
