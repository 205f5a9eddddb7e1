"""The text format of GIN and GNTK, with its ten fixed folds."""

import itertools

import numpy as np

from qgt_core import Array
from qgt_data.files.cells import categories
from qgt_data.files.opening import File
from qgt_data.readers.benchmarks.numbers import cut_into_graphs, matrix, refuse
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records


def _folds(file: File, count: int) -> tuple[tuple[Array, Array], ...]:
    folds = []
    for k in itertools.count(1):
        train, test = (file.beside(f"10fold_idx/{part}_idx-{k}.txt") for part in ("train", "test"))
        if train is None or test is None:
            break
        indices = [matrix(part, int, 1)[:, 0] for part in (train, test)]
        for part, rows in zip((train, test), indices, strict=True):
            refuse(part, (rows < 0) | (rows >= count), f"graphs are numbered 0..{count - 1}.")
        refuse(test, np.isin(indices[1], indices[0]), "this graph is also in the training fold.")
        folds.append((indices[0], indices[1]))
    return tuple(folds)


def _read_gin(file: File, reading: Reading) -> Records:
    lines = iter(file.lines())
    sizes, labels, tags, degrees, ends = [], [], [], [], []
    attributes: list[list[float]] = []
    number, text, expected, offset = 1, "", "the number of graphs", 0
    try:
        number, text = next(lines)
        for _ in range(int(text)):
            expected = "a graph's node count and label"
            number, text = next(lines)
            size, label = text.split()
            if (n := int(size)) < 1:
                raise ValueError
            expected = f"a tag, a degree and that many neighbours in 0..{n - 1}"
            for _ in range(n):
                number, text = next(lines)
                tag, degree, *rest = text.split()
                neighbours = list(map(int, rest[: int(degree)]))
                extra = list(map(float, rest[len(neighbours) :]))
                if len(neighbours) != int(degree) or not all(0 <= k < n for k in neighbours):
                    raise ValueError
                if attributes and len(extra) != len(attributes[0]):
                    raise ValueError
                tags.append(tag)
                degrees.append(len(neighbours))
                ends += [k + offset for k in neighbours]
                attributes.append(extra)
            sizes.append(n)
            labels.append(label)
            offset += n
    except ValueError:
        file.fail(f"expected {expected}, not {text[:60]!r}.", number)
    except StopIteration:
        file.fail(f"the file ends here, before {expected}.", number)
    for number, _ in lines:
        file.fail(f"the first line announces {len(sizes)} graph(s), but more follows.", number)
    features = np.array(attributes)
    if not np.isfinite(features).all():
        file.fail("node attributes must be finite.")
    name = file.name.rpartition(".")[0]
    places = [f"{name}, graph {k + 1}" for k in range(len(sizes))]
    records = Records([], places, {"label": labels}, ("label",), "classification")
    pairs = np.stack([np.repeat(np.arange(offset), degrees), np.array(ends, dtype=int)], axis=1)
    records.graphs = cut_into_graphs(
        name,
        np.array(sizes, dtype=int),
        records.merge_edges(offset, pairs, None, str).edges,
        {"node_labels": categories(tags), "features": features if features.size else None},
        {},
    )
    records.conventions["own_codes"] = True
    records.folds = _folds(file, len(sizes))
    return records


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


def _looks_like_gin(file: File, reading: Reading) -> bool:
    """A count, then a size and a label, then node lines whose degrees fit their lengths."""
    rows = [line.split() for line in file.head.splitlines() if line.strip()]
    if [len(row) for row in rows[:2]] != [1, 2] or not all(_is_count(r[0]) for r in rows[:2]):
        return False
    nodes = rows[2 : 2 + min(int(rows[1][0]), 5)]
    fits = all(row[1:] and _is_count(row[1]) and len(row) >= 2 + int(row[1]) for row in nodes)
    return int(rows[0][0]) > 0 and bool(nodes) and fits


gin = Reader(_read_gin, recognises=_looks_like_gin, whole_set=True)
