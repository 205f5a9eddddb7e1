"""The ``dask`` executor."""

import itertools
import logging
import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from typing import Any

from qgt_core import PluginError, QgtError, QgtWarning, registry
from qgt_core.executors import Executor

_PIECES_PER_WORKER = 4
_SHARED_ABOVE_BYTES = 100_000
_POLL_SECONDS = 5

_one_at_a_time = threading.Lock()


def _versions() -> dict[str, str]:
    return {plugin.distribution: plugin.version for plugin in registry.plugins() if plugin.version}


class _Job:
    """A function on its way to the workers. As bytes, it is opaque to dask's task graph."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled, self.versions = pickled, _versions()

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        for name, version in _versions().items():
            if self.versions.get(name, version) != version:
                raise PluginError(
                    f"A worker has {name} {version}, but this machine has {self.versions[name]}. "
                    "Install the same version everywhere."
                )
        return pickle.loads(self.pickled)

    def __getstate__(self) -> dict[str, Any]:
        return {"pickled": self.pickled, "versions": self.versions}


def _keep(job: _Job) -> _Job:
    return job


def _run(job: _Job, item: bytes) -> tuple[Any, list[str]]:
    # Pieces may seed global generators, so those in one process must not overlap.
    with _one_at_a_time, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", QgtWarning)
        value = job.function(pickle.loads(item))
    return value, [str(w.message) for w in caught if issubclass(w.category, QgtWarning)]


class DaskExecutor(Executor):
    """Sends pieces of work to a running scheduler. A piece whose worker dies is run again.

    Args:
        address: The scheduler's, such as ``tcp://head-node:8786``.
        timeout: Seconds to wait for the scheduler, and then for its first worker.
    """

    def __init__(self, address: str, timeout: float = 20) -> None:
        from distributed import Client

        self.address = address
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=timeout, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise QgtError(
                f"Cannot reach a dask scheduler at {address!r}: {error}. Start one with "
                "`dask scheduler`, or leave out --scheduler."
            ) from None
        try:
            self._client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            self.close()
            raise QgtError(
                f"The scheduler has no workers. Start some with `dask worker {address}`."
            ) from None

    @property
    def workers(self) -> int:
        return max(1, self._live_workers())

    def _lost(self) -> QgtError:
        return QgtError(f"Lost the scheduler at {self.address}. Run the command again to resume.")

    def _live_workers(self) -> int:
        if self._client.status != "running":
            raise self._lost()
        try:
            return len(self._client.nthreads())
        except (OSError, RuntimeError, CancelledError):
            raise self._lost() from None

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            while not future.done():
                try:
                    future.exception(timeout=_POLL_SECONDS)
                except TimeoutError:
                    if not self._live_workers():
                        message = f"{self.address} has no workers left. Waiting for one to join."
                        warnings.warn(message, QgtWarning, stacklevel=1)
            value, notes = future.result()
        except KilledWorker:
            raise QgtError(
                "One piece of work killed several workers in a row, probably for lack of memory. "
                "Raise their --memory-limit, then run the command again to resume."
            ) from None
        except (CancelledError, CommClosedError):
            raise self._lost() from None
        except ImportError as error:
            raise PluginError(f"A worker lacks a package: {error}. Install it there.") from None
        for note in notes:
            warnings.warn(note, QgtWarning, stacklevel=1)
        return value

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[Value]:
        import cloudpickle

        def submit(task: Callable[..., Any], *args: Any) -> Any:
            if self._client.status != "running":
                raise self._lost()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                return self._client.submit(task, *args, pure=False)

        job = _Job(cloudpickle.dumps(function))
        if len(job.pickled) > _SHARED_ABOVE_BYTES:
            # Unlike scattered data, a task outlives the worker that ran it.
            job = submit(_keep, job)
        waiting = (submit(_run, job, cloudpickle.dumps(item)) for item in items)
        running: deque[Any] = deque()
        while True:
            running.extend(
                itertools.islice(waiting, max(0, _PIECES_PER_WORKER * self.workers - len(running)))
            )
            if not running:
                return
            yield self._result(running.popleft())

    def close(self) -> None:
        self._client.close()
