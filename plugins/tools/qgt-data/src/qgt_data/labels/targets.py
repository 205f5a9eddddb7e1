"""Which columns are learned, and their text as targets."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from qgt_core import Array, InputError
from qgt_data.files.cells import MISSING, is_number, numbers
from qgt_data.files.tables import find_column, is_identifier
from qgt_data.labels.arrays import (
    MOST_NUMBERED_CLASSES,
    Targets,
    one_class_column,
    targets_of_array,
    targets_of_numbers,
)
from qgt_data.labels.parts import names_parts
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Records

USUAL_NAMES = ("label", "target", "class", "y")

_BINARY_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_BINARY = MISSING | {*_BINARY_WORDS, "0", "1", "0.0", "1.0", "0,0", "1,0"}
_QUANTITY = re.compile(r"[<>=~\s]*[-+\u2212]?\.?\d")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:30])) + (" and more" if names[30:] else "")


def _is_binary(cells: Sequence[str]) -> bool:
    return all(cell.casefold() in _BINARY for cell in set(cells))


def _candidates(columns: Mapping[str, Sequence[str]], others: Sequence[str] = ()) -> list[str]:
    return [
        name
        for name, cells in columns.items()
        if any(cells)
        and not (is_identifier(name) or name in others)
        and not (name.casefold() in ("split", "fold", "comment") or names_parts(cells))
    ]


def likely_targets(columns: Mapping[str, Sequence[str]], others: Sequence[str] = ()) -> list[str]:
    """Never identifiers or splits, and text that never repeats only at a pinch."""
    names = _candidates(columns, others)
    usual = [name for name in names if name.casefold() in USUAL_NAMES]
    values = [
        name
        for name in names
        if any(map(is_number, columns[name])) or len(set(columns[name])) < len(columns[name])
    ]
    return usual or values or names


def _named(text: str, records: Records) -> list[str]:
    """The columns that one --target stands for."""
    if (name := find_column(text, records.columns)) is not None:
        return [name]
    pattern = "*" if text.casefold() == "all" else text.casefold()
    return [
        name
        for name in (_candidates(records.columns, records.identifiers) if "*" in pattern else ())
        if fnmatch.fnmatchcase(name.casefold(), pattern)
        and (any(map(is_number, records.columns[name])) or _is_binary(records.columns[name]))
    ]


def target_names(records: Records, reading: Reading, source: str) -> tuple[str, ...]:
    """Those the user named, else the format's own, else the only candidate, or all if 0/1."""
    available = [name for name in records.columns if name not in records.identifiers]
    if not available and records.node_values:
        raise InputError(
            f"The labels of {source} belong to nodes. Use --node-target, not --target."
        )
    if not available:
        raise InputError(f"{source} has no labels or target values. Give a table with --labels.")
    names = []
    for text in [reading.target] if isinstance(reading.target, str) else reading.target:
        for wanted in [text] if _named(text, records) else text.split(","):
            if not (found := _named(wanted, records)):
                raise InputError(
                    f"{source} has no column {wanted!r}. Choose --target from {_listed(available)}."
                )
            names += found
    if names or records.targets:
        return tuple(dict.fromkeys(names)) or records.targets
    possible = likely_targets(records.columns, records.identifiers)
    if len(possible) == 1 or (possible and all(_is_binary(records.columns[n]) for n in possible)):
        return tuple(possible)
    raise InputError(
        f"Say what to learn from {source}: --target all, or some of {_listed(available)}."
    )


def _class_words(cells: Sequence[str], counts: Counter[str]) -> Array:
    """Words that differ only in letter case are one class, spelt as it first appears."""
    spelling: dict[str, str] = {}
    words = [spelling.setdefault(cell.casefold(), cell) for cell in cells]
    changed = sum(word != cell for word, cell in zip(words, cells, strict=True))
    counts["Matched {:,} label(s) to a class spelt in another letter case."] += changed
    return np.array(words, dtype=str)


def _are_classes(words: list[str], values: Array) -> bool:
    """Mostly words, with no fractions among them and no quantities such as 5.2 nM or >10."""
    quantities = {word for word in words if _QUANTITY.match(word)}
    measured = len(quantities) > MOST_NUMBERED_CLASSES or any(
        re.search(r"\d[.,]\d", word) for word in quantities
    )
    return len(words) >= len(values) and not (measured or np.any(values % 1))


def targets_of_text(
    columns: Mapping[str, Sequence[str]],
    place: Callable[[int], str],
    task: str | None,
    reading: Reading,
    counts: Counter[str],
    *,
    of_nodes: bool = False,
) -> tuple[Targets, dict[int, str]]:
    """The targets, and what is wrong with each row that has a cell neither usable nor empty."""
    names, table = tuple(columns), list(columns.values())
    if len(names) > 1:
        table = [
            [_BINARY_WORDS.get(cell.casefold(), cell) for cell in cells]
            if _is_binary(cells)
            else cells
            for cells in table
        ]
    values = np.stack([numbers(cells, place, reading.decimal) for cells in table], axis=1)
    unusable = [
        (row, k)
        for row, k in np.argwhere(~np.isfinite(values)).tolist()
        if table[k][row].casefold() not in MISSING
    ]
    if len(names) == 1 and unusable and task != "regression":
        words = [table[0][row] for row, _ in unusable]
        if task == "classification" or _are_classes(words, values[np.isfinite(values)]):
            missing = MISSING - {"-"}
            known = np.array([cell.casefold() not in missing for cell in table[0]])
            return one_class_column(_class_words(table[0], counts), known, names), {}
    values[np.isinf(values)] = np.nan
    large = np.abs(np.nan_to_num(values[:, 0])) > MOST_NUMBERED_CLASSES
    if task is None and any("." in table[0][k] for k in np.flatnonzero(large)[:100]):
        task = "regression"  # Class numbers are small, or are written without a point.
    problems = {
        row: f"the target {names[k]!r} is {table[k][row][:60]!r}, which is no usable value."
        for row, k in unusable
    }
    return targets_of_numbers(values, task, names, of_nodes=of_nodes), problems


def graph_targets(
    records: Records, rows: Sequence[int], reading: Reading, source: str
) -> tuple[Targets, dict[int, str]]:
    """The targets of ``rows``, and the problem of each row that cannot be learned from.

    Among several targets an empty cell is no problem: it is masked.
    """
    names = target_names(records, reading, source)
    task = reading.task or (records.task if names == records.targets else None)
    columns = {name: [records.columns[name][k] for k in rows] for name in names}
    targets, problems = targets_of_text(
        columns, lambda k: records.places[rows[k]], task, reading, records.counts
    )
    if not targets.known.any():
        example = (
            f" At {records.places[rows[min(problems)]]}, {problems[min(problems)]}"
            if problems
            else ""
        )
        way_out = " If these are classes, pass --task classification." * bool(problems)
        raise InputError(f"No row has a value for {_listed(names)}.{example}{way_out}")
    if len(names) == 1 and not reading.keep_unlabelled:
        for k in np.flatnonzero(~targets.known).tolist():
            cell = columns[names[0]][k]
            problem = f"is {cell!r}, which is no usable value" if cell else "is empty"
            problems.setdefault(k, f"the target {names[0]!r} {problem}.")
    return targets, {rows[k]: problem for k, problem in problems.items()}


def node_targets(records: Records, reading: Reading, source: str) -> Targets:
    """The values of all nodes of all graphs, end to end. Nodes may lack one."""
    name, starts = str(reading.node_target), np.cumsum([0, *(g.n for g in records.graphs)])
    if len(records.node_values) != len(records.graphs):
        raise InputError(f"Not every graph of {source} has the node attribute {name!r}.")

    def place(k: int) -> str:
        graph = int(np.searchsorted(starts, k, side="right")) - 1
        node = k - starts[graph]
        named = len(records.node_names) == len(records.graphs)
        return f"{records.places[graph]}, node {records.node_names[graph][node] if named else node}"

    if all(isinstance(own, np.ndarray) for own in records.node_values):
        if len({own.shape[1:] for own in records.node_values}) > 1:
            raise InputError(f"The graphs of {source} differ in their number of node targets.")
        values = np.concatenate(records.node_values)
        single = values.size == len(values)
        codes = name == "labels" and single and values.dtype.kind in "iu"
        task = reading.task or ("classification" if codes else None)
        targets = targets_of_array(values, task, [name] if single else None, of_nodes=True)
    else:
        column = {name: [str(cell) for own in records.node_values for cell in own]}
        targets, problems = targets_of_text(
            column, place, reading.task, reading, records.counts, of_nodes=True
        )
        if problems:
            raise InputError(f"{place(min(problems))}: {problems[min(problems)]}")
    if not targets.known.any():
        raise InputError(f"No node of {source} has a value for {name!r}.")
    records.counts["{:,} node(s) have no label, so are only predicted."] += int(
        np.sum(~targets.known)
    )
    return targets
