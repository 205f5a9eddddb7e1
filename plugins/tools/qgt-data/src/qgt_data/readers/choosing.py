"""Which files of a source hold graphs, labels and nodes, and which reader takes each."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgt_core import InputError, PluginError, QgtWarning, registry
from qgt_data.files.opening import File, is_collection, open_files
from qgt_data.labels.label_files import attach_labels, names_graphs
from qgt_data.labels.node_tables import attach_nodes
from qgt_data.labels.parts import PART_OF
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import TEXT_SUFFIXES, Reader, Records

_LABEL_FILE = re.compile(r"(labels?|targets?|.+\.(sdf|sd|xyz|extxyz|g6|s6))\.(csv|tsv|txt)", re.I)
_NODE_FILE = re.compile(r"nodes?\.(csv|tsv|txt)", re.I)
_OGB_MOLECULES = "mapping/mol.csv"
_PROSE = re.compile(r"(readme|licen[cs]e|citation).*|.*\.md", re.I)

_REFUSED = {
    ".xlsx .xls .ods": ("a workbook", "Save it as CSV."),
    ".parquet .feather .arrow .h5 .hdf5": ("a binary table", "Save it as CSV with pandas."),
    ".pt .pth .pkl .pickle .gpickle .bin": (
        "a pickle or a library's own dump, which could run code",
        "If you trust it, load it in Python and pass the graphs to qgt_data.as_dataset.",
    ),
    ".mol2 .inchi .cdx .cdxml .mae": ("a molecule file", "Convert it to SDF with Open Babel."),
    ".pdb .cif .mmcif .gro .traj .vasp": ("a structure file", "Convert it to XYZ with ASE."),
    ".json .jsonl": ("JSON", "Load it with NetworkX or pandas, and write GraphML or CSV."),
    ".dot .gv": ("a Graphviz file", "Write it as GraphML with NetworkX."),
    ".net .paj": ("a Pajek file", "Write it as GraphML with NetworkX."),
    ".adjlist .lgl .leda .dimacs .col .metis .graph": (
        "an adjacency list or a solver's format",
        "Write it as GraphML with NetworkX or igraph.",
    ),
    ".d6": ("digraph6", "Graphs here are undirected: convert it with nauty's underlyingg."),
    ".mat .npy": ("a bare array", "Write an adjacency matrix with scipy.io.mmwrite."),
}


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
    parts = re.split(r"([0-9]{1,100})", file.path)
    return [int(part) if k % 2 else part for k, part in enumerate(parts)]


def _unreadable(path: Path, files: list[File], formats: list[str]) -> InputError:
    for file in files:
        for suffixes, (kind, way_out) in _REFUSED.items():
            if file.name.lower().endswith(tuple(suffixes.split())):
                return InputError(f"{file.shown} is {kind}. qgt does not read it. {way_out}")
    return InputError(
        f"Cannot tell the format of {path}. Pass --format with one of {', '.join(formats)}."
    )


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
        raise _unreadable(path, files, list(readers))
    if whole_set := any(readers[format].whole_set for _, format in chosen):
        chosen = [pair for pair in chosen if not pair[0].path.endswith(_OGB_MOLECULES)]
    if whole_set and len(chosen) > 1:
        raise InputError(
            f"{path} holds several data sets, such as {chosen[0][0].path} and "
            f"{chosen[1][0].path}. Pass the folder of one."
        )
    return [(file, readers[format]) for file, format in chosen]


def _read_graphs(chosen: list[tuple[File, Reader]], reading: Reading) -> Records:
    records = Records()
    for file, reader in chosen:
        part = reader.read(file, reading)
        if not part.graphs:
            file.fail("there is no graph in it.")
        part.places = part.places or [file.shown] * len(part.graphs)
        if len(chosen) > 1 and "/" in file.path:
            part.columns.setdefault("folder", [file.path.split("/")[-2]] * len(part.graphs))
        if len(chosen) > 1 and (stem := file.name.lower().partition(".")[0]) in PART_OF:
            part.columns.setdefault("split", [stem] * len(part.graphs))
        if len(chosen) > 1 and part.node_splits:
            records.warn("The masks are not used, as several files were read together.")
        records.extend(part)
    if len(set(records.columns.get("folder", ()))) == 1:
        del records.columns["folder"]
    return records


def _attach(
    option: str, found: list[File], reading: Reading, attach: Callable[[File], None]
) -> list[File]:
    """Use the table that the option names, or else the one that was found, which is returned."""
    if (given := getattr(reading, option)) is not None:
        with open_files(Path(given).expanduser(), reading.encoding) as files:
            if len(files) != 1:
                raise InputError(f"--{option} must be one table, and {given} is not.")
            attach(files[0])
        return []
    if len(found) > 1:
        raise InputError(
            f"{found[0].shown} and {found[1].path} both hold {option}. Choose with --{option}."
        )
    for file in found:
        attach(file)
    return found


def read_source(path: Path, reading: Reading) -> Records:
    """The graphs of a file, folder or archive, with their tables of labels and nodes."""
    with open_files(path, reading.encoding) as files:
        label_files, node_files = [], []
        if is_collection(path):
            given = {Path(own).resolve() for own in (reading.labels, reading.nodes) if own}
            files = [f for f in files if not (given and Path(f.shown).resolve() in given)]
            label_files = [file for file in files if _LABEL_FILE.fullmatch(file.name)]
            node_files = [file for file in files if _NODE_FILE.fullmatch(file.name)]
            aside = {file.path for file in label_files + node_files}
            files = [f for f in files if f.path not in aside and not _PROSE.fullmatch(f.name)]
        chosen = _choose(path, sorted(files, key=_natural_order), reading)
        records = _read_graphs(chosen, reading)
        taken = {file.path for file, _ in chosen}
        rest = [] if chosen[0][1].whole_set else [f for f in files if f.path not in taken]
        tables = [file for file in rest if file.name.lower().endswith(TEXT_SUFFIXES)]
        label_files = label_files or [file for file in tables if names_graphs(file, records)]
        labels = partial(attach_labels, records, reading=reading, by_row=len(chosen) == 1)
        used = _attach(
            "nodes", node_files, reading, partial(attach_nodes, records, reading=reading)
        )
        used += _attach("labels", label_files, reading, labels)
    if unread := [file.path for file in rest if file not in used]:
        records.warn(f"Did not read {len(unread)} file(s) of another kind, such as {unread[0]}.")
    return records
