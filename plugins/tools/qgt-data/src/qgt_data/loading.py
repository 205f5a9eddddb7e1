"""One call that reads any source."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from qgt_core import Graph, InputError, PluginError, QgtWarning, registry
from qgt_data.couplings import couple_by_distance, couple_by_label
from qgt_data.dataset import Dataset
from qgt_data.download import fetch_tu
from qgt_data.files import File, is_collection, open_files
from qgt_data.generators import BUILT_IN
from qgt_data.reading import Reading
from qgt_data.records import SKIPPED, TEXT_SUFFIXES, Reader, Records, changed
from qgt_data.targets import (
    Targets,
    attach_labels,
    names_graphs,
    take_node_targets,
    take_targets,
    target_names,
)

_LABEL_FILE = re.compile(r"(labels?|targets?|.+\.(sdf|sd|xyz|extxyz|g6))\.(csv|tsv|txt)", re.I)
_PROSE = re.compile(r"(readme|licen[cs]e|citation).*|.*\.md", re.I)


def _readers() -> dict[str, Reader]:
    readers = {}
    for name in registry.names("reader"):
        try:
            readers[name] = registry.load("reader", name)
        except PluginError as error:
            warnings.warn(str(error), QgtWarning, stacklevel=2)
    return readers


def _format_of(file: File, readers: dict[str, Reader], reading: Reading) -> str | None:
    name = file.name.lower()
    for format, reader in readers.items():
        if name.endswith(reader.suffixes):
            return format
    if name.endswith(TEXT_SUFFIXES):
        for format, reader in readers.items():
            if reader.recognises is not None and reader.recognises(file, reading):
                return format
    return None


def _natural_order(file: File) -> list[Any]:
    parts = re.split(r"([0-9]+)", file.path)
    return [int(part) if k % 2 else part for k, part in enumerate(parts)]


def _choose(path: Path, files: list[File], reading: Reading) -> list[tuple[File, Reader]]:
    """The files that hold graphs. Plain text counts as edge lists only if nothing else is there."""
    readers = _readers()
    if reading.format is not None:
        readers = {reading.format: registry.load("reader", reading.format.lower())}
    found = [(file, _format_of(file, readers, reading)) for file in files]
    chosen = [(file, format) for file, format in found if format is not None]
    if not chosen:
        anything = reading.format is not None
        plain = [file for file in files if anything or file.name.lower().endswith(TEXT_SUFFIXES)]
        chosen = [(file, reading.format or "edges") for file in plain]
    if not chosen:
        raise InputError(
            f"Cannot tell the format of {path}. Pass --format with one of {', '.join(readers)}; "
            "save a workbook as CSV first."
        )
    if len(chosen) > 1 and any(readers[format].whole_set for _, format in chosen):
        raise InputError(
            f"{path} holds several data sets, such as {chosen[0][0].path} and "
            f"{chosen[1][0].path}. Pass the folder of one."
        )
    return [(file, readers[format]) for file, format in chosen]


def _read_files(path: Path, files: list[File], reading: Reading) -> Records:
    many = is_collection(path)
    label_files = [file for file in files if many and _LABEL_FILE.fullmatch(file.name)]
    if many:
        files = [
            f for f in files if not (_PROSE.fullmatch(f.name) or _LABEL_FILE.fullmatch(f.name))
        ]
    if many and reading.labels is not None:
        files = [f for f in files if Path(f.shown).resolve() != Path(reading.labels).resolve()]
    chosen = _choose(path, sorted(files, key=_natural_order), reading)
    records = Records()
    for file, reader in chosen:
        part = reader.read(file, reading)
        if not part.graphs:
            file.fail("there is no graph in it.")
        part.places = part.places or [file.shown] * len(part.graphs)
        if len(chosen) > 1 and "/" in file.path:
            part.columns.setdefault("folder", [file.path.split("/")[-2]] * len(part.graphs))
        records.extend(part)
    if len(set(records.columns.get("folder", ()))) == 1:
        del records.columns["folder"]
    taken = {file.path for file, _ in chosen}
    rest = [] if chosen[0][1].whole_set else [file for file in files if file.path not in taken]
    if reading.labels is not None:
        with open_files(Path(reading.labels), reading.encoding) as given:
            if len(given) != 1:
                raise InputError(f"--labels must be one table, and {reading.labels} is not.")
            attach_labels(records, given[0], reading, by_row=len(chosen) == 1)
    else:
        tables = [file for file in rest if file.name.lower().endswith(TEXT_SUFFIXES)]
        label_files = label_files or [file for file in tables if names_graphs(file, records)]
        if len(label_files) > 1:
            names = " and ".join(file.path for file in label_files[:2])
            raise InputError(f"{path} has several label files, {names}. Choose one with --labels.")
        for file in label_files:
            attach_labels(records, file, reading, by_row=len(chosen) == 1)
    if unread := [file.path for file in rest if file not in label_files]:
        records.warn(f"Did not read {len(unread)} file(s) of another kind, such as {unread[0]}.")
    return records


def _make_uniform(records: Records) -> None:
    """Graphs of different files must offer a model the same inputs."""

    def inputs(graph: Graph) -> str:
        labels = "no node labels" if graph.node_labels is None else "node labels"
        return f"{labels} and {0 if graph.features is None else graph.features.shape[1]} features"

    first = inputs(records.graphs[0])
    for graph, place in zip(records.graphs, records.places, strict=True):
        if inputs(graph) != first:
            raise InputError(f"{place} has {inputs(graph)}, but {records.places[0]} has {first}.")
    for name in ("node_labels", "edge_labels"):
        labels = [getattr(graph, name) for graph in records.graphs]
        if len({own.dtype.kind for own in labels if own is not None}) > 1:
            records.graphs = [
                graph if own is None else changed(graph, **{name: own.astype(str)})
                for graph, own in zip(records.graphs, labels, strict=True)
            ]


def _read(source: str | Path, reading: Reading) -> Records:
    path = Path(source).expanduser()
    if isinstance(source, str) and source in BUILT_IN:
        if path.exists():
            message = f"Using the built-in {source!r}. For the file or folder, write ./{source}."
            warnings.warn(message, QgtWarning, stacklevel=3)
        return BUILT_IN[source]()
    if isinstance(source, str) and re.fullmatch(r"[A-Za-z0-9][\w-]*", source) and not path.exists():
        path = fetch_tu(source)
    if path.name.lower().endswith("_a.txt") and path.is_file():
        path = path.parent
    if reading.labels is None and (beside := Path(f"{path}.csv")).is_file() and path.is_file():
        reading = replace(reading, labels=beside)
    with open_files(path, reading.encoding) as files:
        records = _read_files(path, files, reading)
    if reading.skip_bad_rows and SKIPPED in records.graphs:
        records.keep([k for k, graph in enumerate(records.graphs) if graph != SKIPPED])
        if not records.graphs:
            raise InputError(f"Every row of {path} is bad.")
    _make_uniform(records)
    return records


def _select(records: Records, reading: Reading, source: str) -> Sequence[int]:
    rows: Sequence[int] = range(len(records.graphs))
    if reading.max_nodes is not None:
        rows = [k for k in rows if records.graphs[k].n <= reading.max_nodes]
        if not rows:
            raise InputError(f"No graph of {source} is within --max-nodes {reading.max_nodes}.")
        sentence = f"Left out {{:,}} graph(s) with more than {reading.max_nodes} nodes."
        records.counts[sentence] += len(records.graphs) - len(rows)
    if reading.limit is not None and reading.limit < len(rows):
        rows = np.sort(np.random.default_rng(0).permutation(rows)[: reading.limit]).tolist()
    return rows


def _targets(records: Records, reading: Reading, source: str) -> Targets:
    if reading.node_target is None:
        return take_targets(records, target_names(records, reading, source), reading)
    if reading.node_target == "labels" and not records.node_values:
        labels = [graph.node_labels for graph in records.graphs]
        records.node_values = [own.astype(str).tolist() for own in labels if own is not None]
        records.graphs = [changed(graph, node_labels=None) for graph in records.graphs]
    return take_node_targets(records, reading, source)


def load(source: str | Path, **options: Any) -> Dataset:
    """Read a file, folder or archive, a built-in set, or a TUDataset given by name.

    ``options`` are the fields of :class:`Reading`. What was merged or left out is in the
    result's ``notes``, and is also raised as QgtWarning.
    """
    known = [field.name for field in fields(Reading)]
    if unknown := sorted(options.keys() - known):
        raise InputError(f"load has no option {unknown[0]!r}. Its options: {', '.join(known)}.")
    reading = Reading(**options)
    records = _read(source, reading)
    targets, problem = None, ""
    try:
        targets = _targets(records, reading, str(source))
    except InputError as error:
        # Commands that learn nothing must work on files whose labels are absent or unclear.
        if reading.target or reading.task:
            raise
        problem = str(error)
    rows = _select(records, reading, str(source))
    graphs = [records.graphs[k] for k in rows]
    if reading.coupling or reading.cutoff or records.coupling:
        coupling = reading.coupling or records.coupling or "inverse-square"
        reading = replace(reading, coupling=coupling)
        graphs = couple_by_distance(graphs, coupling, reading.cutoff)
    if reading.edge_couplings:
        graphs = couple_by_label(graphs, reading.edge_couplings)
    for note in (notes := records.notes()):
        warnings.warn(note, QgtWarning, stacklevel=2)
    values = node_values = None
    if targets is not None and reading.node_target is None:
        values = targets.values[rows]
    elif targets is not None:
        parts = np.split(targets.values, np.cumsum([graph.n for graph in records.graphs]))
        node_values = tuple(parts[k] for k in rows)
        problem = "This command learns about whole graphs. Leave out --node-target."
    return Dataset(
        tuple(graphs),
        targets=values,
        node_targets=node_values,
        task=None if targets is None else targets.task,
        target_names=() if targets is None else targets.names,
        folds=records.folds if len(rows) == len(records.graphs) else (),
        name=Path(source).resolve().name.partition(".")[0],
        notes=notes,
        options=reading.shaping,
        columns=tuple(records.columns),
        target_problem=problem,
    )
