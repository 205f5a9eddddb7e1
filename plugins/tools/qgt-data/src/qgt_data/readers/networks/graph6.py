"""graph6 and sparse6: one graph a line, as nauty writes them."""

import numpy as np

from qgt_core import Array, Graph
from qgt_core.graph import MAX_NODES
from qgt_core.runs.resources import require_memory
from qgt_data.files.opening import File
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records, optional_library

_BYTES_PER_NETWORKX_NODE = 400


def _sixes(file: File, line: int, text: str) -> tuple[Array, int, int]:
    """The six bits of each character, the number of nodes, and where the edges start."""
    sixes = np.frombuffer(text.encode(), dtype=np.uint8) - np.uint8(63)
    if not text or sixes.max() > 63:
        file.fail(f"{text[:40]!r} is not graph6, which uses the characters ? to ~.", line)
    start, end = (2, 8) if text.startswith("~~") else (1, 4) if text[0] == "~" else (0, 1)
    n = sum(int(six) << 6 * k for k, six in enumerate(sixes[start:end][::-1]))
    return sixes, n, end


def _sparse6(file: File, line: int, text: str, records: Records) -> tuple[int, Array]:
    sixes, n, end = _sixes(file, line, text[1:])
    if not 0 < n <= MAX_NODES or len(sixes) < end:
        file.fail(f"this sparse6 line is damaged, or has not 1 to {MAX_NODES:,} nodes.", line)
    require_memory(n * _BYTES_PER_NETWORKX_NODE, f"Reading {file.place(line)}", "Use an edge list.")
    network = optional_library("networkx", f"Reading {file.shown}").from_sparse6_bytes(
        text.encode()
    )
    pairs = np.array(list(network.edges()), dtype=np.int64).reshape(-1, 2)
    return n, records.merge_edges(n, pairs, None, str).edges


def _decode(file: File, line: int, text: str, records: Records) -> tuple[int, Array]:
    if text[0] in "&;":
        file.fail("this is digraph6 or incremental sparse6. Convert it with nauty.", line)
    if text[0] == ":":
        return _sparse6(file, line, text, records)
    sixes, n, end = _sixes(file, line, text)
    pairs = n * (n - 1) // 2
    if n == 0 or len(sixes) != (length := end + -(-pairs // 6)):
        problem = f"{n} nodes take {length} characters, not {len(sixes)}" if n else "no nodes"
        file.fail(f"this graph6 line is damaged: {problem}.", line)
    bits = np.flatnonzero(np.unpackbits(sixes[end:, None], axis=1)[:, 2:].ravel()[:pairs])
    column_starts = np.arange(n) * (np.arange(n) - 1) // 2
    j = np.searchsorted(column_starts, bits, side="right") - 1
    i = bits - column_starts[j]
    return n, np.stack([i, j], axis=1)[np.argsort(i, kind="stable")]


def _read(file: File, reading: Reading) -> Records:
    records = Records()
    for line, text in file.lines():
        if text := text.removeprefix(">>graph6<<").removeprefix(">>sparse6<<"):
            name = f"{len(records.graphs) + 1} of {file.path}"
            n, edges = _decode(file, line, text, records)
            records.graphs.append(Graph.from_canonical(n, edges, name=name))
            records.places.append(file.place(line))
    if len(records.graphs) == 1:
        records.graphs[0] = records.graphs[0].replace(name=file.path)
    return records


graph6 = Reader(_read, (".g6", ".graph6", ".s6", ".sparse6"))
