"""How training uses several cores.

A small network's operations are too short for torch to spread them with any gain, so each
thread takes a share of the batch through the whole network instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from qgt_core import Array

_WORK_FOR_A_THREAD = 300 * 64**2
_MOST_SHARES = 4  # Beyond this the threads only queue for the interpreter.


@contextmanager
def torch_threads(most: int) -> Iterator[None]:
    """Hold torch to at most this many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, most))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def useful_threads(nodes: float, width: int) -> int:
    """How many of torch's threads a batch with so many nodes can keep busy."""
    return int(np.clip(nodes * width**2 / _WORK_FOR_A_THREAD, 1, torch.get_num_threads()))


def share_count(threads: int, graphs: float) -> int:
    """Into how many shares these threads should cut batches of so many graphs."""
    return int(np.clip(graphs, 1, min(threads, _MOST_SHARES)))


def cut_shares(indices: Array, sizes: Array, count: int) -> list[Array]:
    """At most ``count`` consecutive shares of a batch, with about equally many nodes."""
    middles = np.cumsum(sizes[indices]) - sizes[indices] / 2
    share_of = middles * count // sizes[indices].sum()
    return [indices[share_of == share] for share in np.unique(share_of)]
