"""graph6: one graph a line, as nauty writes them."""

import numpy as np

from qgt_core import Array, Graph
from qgt_data.files.opening import File
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records


def _decode(file: File, line: int, text: str) -> tuple[int, Array]:
    if text[0] in ":&":
        file.fail("this is sparse6 or digraph6. Convert it with nauty's copyg -g.", line)
    sixes = np.frombuffer(text.encode(), dtype=np.uint8) - np.uint8(63)
    if sixes.max() > 63:
        file.fail(f"{text[:40]!r} is not graph6, which uses the characters ? to ~.", line)
    start, end = (2, 8) if text.startswith("~~") else (1, 4) if text[0] == "~" else (0, 1)
    n = sum(int(six) << 6 * k for k, six in enumerate(sixes[start:end][::-1]))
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
        if text := text.removeprefix(">>graph6<<"):
            name = f"{len(records.graphs) + 1} of {file.path}"
            records.graphs.append(Graph.from_canonical(*_decode(file, line, text), name=name))
            records.places.append(file.place(line))
    if len(records.graphs) == 1:
        records.graphs[0] = records.graphs[0].replace(name=file.path)
    return records


graph6 = Reader(_read, (".g6", ".graph6"))
