"""One call that reads any source: records, then targets, then the rows that are kept."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning
from qgt_data.dataset import Dataset, InputRows, Split
from qgt_data.files.cells import is_number
from qgt_data.files.download import fetch_tu
from qgt_data.files.tables import find_column, is_identifier
from qgt_data.generators.built_in import BUILT_IN
from qgt_data.graphs.couplings import couple_by_distance, couple_by_label
from qgt_data.labels.arrays import Targets
from qgt_data.labels.parts import names_parts
from qgt_data.labels.targets import graph_targets, node_targets
from qgt_data.readers.choosing import read_source
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Records, changed, make_uniform

_BAD_ROWS_IN_FULL = 20


def _reading(options: Mapping[str, Any]) -> Reading:
    known = [field.name for field in fields(Reading)]
    if unknown := sorted(options.keys() - known):
        raise InputError(f"load has no option {unknown[0]!r}. Its options: {', '.join(known)}.")
    return Reading(**options)


def _read(source: str | Path, reading: Reading) -> Records:
    path = Path(source).expanduser()
    if isinstance(source, str) and source in BUILT_IN:
        if path.exists():
            message = f"Using the built-in {source!r}. For the file or folder, write ./{source}."
            warnings.warn(message, QgtWarning, stacklevel=3)
        return BUILT_IN[source]()
    if isinstance(source, str) and re.fullmatch(r"[A-Za-z0-9][\w-]*", source) and not path.exists():
        path = fetch_tu(source, f"no file, folder or built-in set ({', '.join(BUILT_IN)})")
    if path.name.lower().endswith("_a.txt") and path.is_file():
        path = path.parent
    if reading.labels is None and (beside := Path(f"{path}.csv")).is_file() and path.is_file():
        reading = replace(reading, labels=beside)
    records = read_source(path, reading)
    _refuse_bad_rows(records, records.problems, reading)
    return records


def _refuse_bad_rows(records: Records, problems: Mapping[int, str], reading: Reading) -> None:
    if problems and not reading.skip_bad_rows:
        more = f" {len(problems) - 1:,} later row(s) are bad too." * (len(problems) > 1)
        records.bad_row(records.places[min(problems)], problems[min(problems)] + more, reading)


def _name_bad_rows(records: Records) -> None:
    rows = sorted(records.problems)
    for row in rows[:_BAD_ROWS_IN_FULL]:
        records.warn(f"Left out {records.places[row]}: {records.problems[row]}")
    if rest := [records.places[row] for row in rows[_BAD_ROWS_IN_FULL:]]:
        file = rest[0].rpartition(", line ")[0] + ", line "
        places = ", ".join([rest[0], *(place.removeprefix(file) for place in rest[1:500])])
        records.warn(
            f"Left out {len(rest):,} more bad row(s): {places}{'...' if rest[500:] else '.'}"
        )


def _targets(records: Records, rows: list[int], reading: Reading, source: str) -> Targets:
    """Rows that cannot be learned from are refused, or join ``records.problems``."""
    if reading.node_target is None:
        targets, problems = graph_targets(records, rows, reading, source)
        if reading.keep_unlabelled:
            records.counts["Took {:,} row(s) with an unusable target as unlabelled."] += len(
                problems
            )
        else:
            _refuse_bad_rows(records, problems, reading)
            records.problems |= problems
        return targets
    if len(rows) < len(records.graphs):
        raise InputError(f"--node-target needs every graph of {source}. Correct the bad rows.")
    if reading.node_target == "labels" and not records.node_values:
        records.node_values = [g.node_labels for g in records.graphs if g.node_labels is not None]
        hidden = {"node_labels": None, "node_categories": None, "smiles": None}
        records.graphs = [changed(graph, **hidden) for graph in records.graphs]
    return node_targets(records, reading, source)


def _select(records: Records, reading: Reading, source: str) -> tuple[list[int], dict[int, str]]:
    """The rows to keep, and why each of the others is left out."""
    left_out = dict(records.problems)
    if len(left_out) == len(records.graphs):
        first = f"{records.places[0]}: {left_out[0]}"
        raise InputError(f"Every row of {source} is bad. The first is {first}")
    if (most := reading.max_nodes) is not None:
        large = [
            k for k, graph in enumerate(records.graphs) if graph.n > most and k not in left_out
        ]
        left_out |= dict.fromkeys(large, f"it has more than {most} nodes.")
        records.counts[f"Left out {{:,}} graph(s) with more than {most} nodes."] += len(large)
    if not (rows := [k for k in range(len(records.graphs)) if k not in left_out]):
        raise InputError(f"No graph of {source} is within --max-nodes {most}.")
    if reading.limit is not None and reading.limit < len(rows):
        shuffled = np.random.default_rng(0).permutation(rows).tolist()
        rows = sorted(shuffled[: reading.limit])
        left_out |= dict.fromkeys(shuffled[reading.limit :], "it is not in the sample of --limit.")
    return rows, dict(sorted(left_out.items()))


def _coupled(graphs: list[Graph], reading: Reading) -> list[Graph]:
    if reading.coupling:
        return couple_by_distance(graphs, reading.coupling, reading.cutoff)
    return couple_by_label(graphs, reading.edge_couplings) if reading.edge_couplings else graphs


def _identifiers(records: Records, targets: Sequence[str]) -> dict[str, list[str]]:
    """Columns that say so, text, and whole numbers that never repeat; and the graphs' names."""

    def identifies(name: str, cells: list[str]) -> bool:
        if is_identifier(name) or name in records.identifiers:
            return True
        if any(map(is_number, cells[:100])):
            return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > 2
        return not names_parts(cells)

    found = {
        name: cells
        for name, cells in records.columns.items()
        if name not in targets and any(cells) and identifies(name, cells)
    }
    names = [graph.name or str(k) for k, graph in enumerate(records.graphs)]
    return found if records.identifiers or names in found.values() else {"graph": names} | found


def _among(parts: Sequence[Array], kept: Array) -> list[Array]:
    """The parts without what was left out, and numbered as what is kept."""
    return [(np.cumsum(kept) - 1)[part[kept[part]]] for part in parts]


def _node_fields(records: Records, kept: Array, targets: Targets) -> dict[str, Any]:
    sizes, rows = [graph.n for graph in records.graphs], np.flatnonzero(kept)
    values, known = (np.split(own, np.cumsum(sizes)) for own in (targets.values, targets.known))
    splits = [[part[targets.known[part]] for part in parts] for parts in records.node_splits]
    return {
        "node_targets": tuple(values[k] for k in rows),
        "node_labelled": None if targets.known.all() else tuple(known[k] for k in rows),
        "node_splits": tuple(Split(*_among(parts, np.repeat(kept, sizes))) for parts in splits),
        "target_problem": "This command learns about whole graphs, not about nodes.",
    }


def _dataset(records: Records, reading: Reading, source: str, *, strict: bool) -> Dataset:
    """With ``strict``, unclear targets are an error now, not once a command needs them."""
    settled = {k: v for k, v in records.conventions.items() if not getattr(reading, k)}
    if reading.coupling is None and (reading.cutoff or records.coupling):
        settled["coupling"] = records.coupling or "inverse-square"
    if reading.target:
        settled.pop("node_target", None)
    reading = replace(reading, **settled)
    readable = [k for k in range(len(records.graphs)) if k not in records.problems]
    targets, learned = None, dict[str, Any]()
    try:
        targets = _targets(records, readable, reading, source) if readable else None
    except InputError as error:
        if strict:
            raise
        learned["target_problem"] = str(error)
    _name_bad_rows(records)
    rows, left_out = _select(records, reading, source)
    kept = np.isin(np.arange(len(records.graphs)), rows)
    graphs = make_uniform([records.graphs[k] for k in rows], [records.places[k] for k in rows])
    graphs = _coupled(graphs, reading)
    if targets is not None:
        learned |= {"task": targets.task, "target_names": targets.names}
        if reading.node_target is not None:
            learned |= _node_fields(records, kept, targets)
        else:
            values, known = targets.values[kept[readable]], targets.known[kept[readable]]
            learned |= {"targets": values, "labelled": None if known.all() else known}
    folds = [tuple(_among(fold, kept)) for fold in records.folds]
    for note in (notes := records.notes()):
        warnings.warn(note, QgtWarning, stacklevel=3)
    identifiers = _identifiers(records, targets.names if targets else ())
    named = len(records.node_names) == len(records.graphs)
    return Dataset(
        tuple(graphs),
        folds=tuple((train, test) for train, test in folds if len(train) and len(test)),
        split=records.split and Split(*_among(records.split, kept)),
        node_names=tuple(records.node_names[k] for k in rows) if named else None,
        name=Path(source).resolve().name.partition(".")[0],
        notes=notes,
        options=reading.shaping,
        columns=tuple(name for name in records.columns if name not in records.identifiers),
        source_rows=InputRows(len(kept), np.array(rows), records.columns, identifiers, left_out),
        **learned,
    )


def load(source: str | Path, **options: Any) -> Dataset:
    """Read a file, folder or archive, a built-in set, or a TUDataset given by name.

    ``options`` are the fields of :class:`Reading`. What was merged or left out is in the
    result's ``notes``, and is also raised as QgtWarning.
    """
    reading = _reading(options)
    strict = bool(reading.target or reading.task)
    return _dataset(_read(source, reading), reading, str(source), strict=strict)


def _refuse_other_kinds(
    records: Records, conventions: Mapping[str, Any], source: str | Path
) -> None:
    """Codes that look alike but mean other things would give wrong predictions."""
    molecules, problem = "hydrogens" in conventions, None
    if conventions.get("own_codes") and "hydrogens" in records.conventions:
        problem = "its data set's own codes for nodes, and {} holds molecules"
    elif molecules and records.conventions.get("own_codes"):
        problem = "molecules, and {} has its own codes for nodes"
    elif molecules and records.coupling and not conventions.get("coupling"):
        problem = "bonds, and {} has only coordinates"
    if problem:
        raise InputError(f"The model knows {problem.format(source)}. Give it data of its own kind.")


def load_for_model(
    source: str | Path,
    conventions: Mapping[str, Any],
    *,
    target_names: Sequence[str] = (),
    **options: Any,
) -> Dataset:
    """Read new data as a model's training data was read. Rows without a target are kept.

    Args:
        conventions: The ``options`` of the training data, as its run folder keeps them.
        target_names: The model's targets. Where the new data has some, they are its targets, in
            this order and with the missing ones empty; otherwise it has none.
        options: As for :func:`load`. Pass the model's ``task`` too.
    """
    # Format 1 runs read hydrogens as written, and recorded only another choice.
    reading = _reading({"hydrogens": "keep", **conventions, **options, "keep_unlabelled": True})
    for name in conventions.keys() & options.keys():
        own, asked = getattr(_reading(conventions), name), getattr(reading, name)
        if name in ("hydrogens", "coupling", "cutoff") and own != asked:
            message = f"The model was trained with --{name} {own}, and now reads with {asked}."
            warnings.warn(message, QgtWarning, stacklevel=2)
    records, strict = _read(source, reading), bool(reading.target)
    _refuse_other_kinds(records, conventions, source)
    if target_names and not (reading.target or reading.node_target):
        found = {name: find_column(name, records.columns) for name in target_names}
        empty = [""] * len(records.graphs)
        own_columns = {
            n: records.columns.pop(own, empty) if own else empty for n, own in found.items()
        }
        records.columns |= own_columns
        reading = replace(reading, target=tuple(target_names))
    return _dataset(records, reading, str(source), strict=strict)
