"""Where tiles and folds run: on the active cluster, or else on this process's threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from qgt_core.executors import Executor, InProcess, Item, Value, current_executor
from qgt_core.runs.resources import thread_count


class Threads(Executor):
    """The compiled steps release the GIL, so threads are enough."""

    @property
    def workers(self) -> int:
        return thread_count()

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        if min(self.workers, len(items)) < 2:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(self.workers) as pool:
            yield from pool.map(function, items)


def executor() -> Executor:
    """The executor that the user chose, or threads."""
    active = current_executor()
    return Threads() if isinstance(active, InProcess) else active
