"""One graph as arrays: numpy's npz, and an adjacency matrix in Matrix Market's format."""

import io
import re
import zipfile
from tokenize import TokenError
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, QgtError
from qgt_core.graph import MAX_NODES, node_pairs
from qgt_data.files.opening import DAMAGE, File, check_expansion
from qgt_data.graphs.tensors import attributes
from qgt_data.labels.arrays import splits_of_masks
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records

_MASKS = ("train_masks", "val_masks", "test_masks")
_OTHER_NAMES = {
    "x": "node_features",
    "features": "node_features",
    "y": "node_labels",
    "labels": "node_labels",
    "edge_weight": "edge_weights",
    "weights": "edge_weights",
    "edge_attr": "edge_features",
    "valid_masks": "val_masks",
    "valid_mask": "val_masks",
    **{name[:-1]: name for name in _MASKS},
}


def _arrays(file: File) -> dict[str, Array]:
    content = io.BytesIO(file.bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            check_expansion(file.shown, file.size, sum(m.file_size for m in archive.infolist()))
            found = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except (
        *DAMAGE,
        ValueError,
        MemoryError,
        SyntaxError,
        TypeError,
        OverflowError,
        TokenError,
    ) as error:
        file.fail(f"this is no npz file of plain arrays ({str(error)[:200]}).")
    arrays = {
        name if _OTHER_NAMES.get(name) in found else _OTHER_NAMES.get(name, name): values
        for name, values in found.items()
    }
    if "edge_index" in arrays and "edges" not in arrays:
        arrays["edges"] = arrays.pop("edge_index").T
    if "edges" not in arrays:
        file.fail(
            "a graph needs the array edges, of shape (m, 2), and may have node_features, "
            f"node_labels and {', '.join(_MASKS)}. This file has: {', '.join(found)[:200]}."
        )
    for name, values in arrays.items():
        if values.dtype.kind not in "biufU":
            file.fail(f"{name} must hold real numbers or text, not {values.dtype}.")
    return arrays


def _graph_of_arrays(arrays: dict[str, Array], records: Records, name: str, n: int | None) -> Graph:
    """Takes the arrays that it uses out of ``arrays``."""
    pairs = arrays.pop("edges")
    pairs = node_pairs("edges", pairs.T if pairs.shape[:1] == (2,) != pairs.shape[1:] else pairs)
    features = arrays.pop("node_features", None)
    if n is None:
        n = len(features) if np.ndim(features) else int(pairs.max(initial=0)) + 1  # type: ignore[arg-type]
    for key in ("edge_weights", "edge_features"):
        if key in arrays and arrays[key].shape[:1] != (len(pairs),):
            raise InputError(f"{key} must have a row for each of the {len(pairs):,} edges.")
    per_edge: dict[str, Any] = attributes(arrays.pop("edge_features", None), "edge")
    if "edge_weights" in arrays:
        per_edge["weights"] = arrays.pop("edge_weights")
    proper = pairs[:, 0] != pairs[:, 1]
    records.counts["Left out {:,} self loop(s)."] += int(np.sum(~proper))
    per_edge = {key: values[proper] for key, values in per_edge.items()}
    return Graph.from_edges(n, pairs[proper], features=features, name=name, **per_edge)


def _read_npz(file: File, reading: Reading) -> Records:
    arrays, records = _arrays(file), Records()
    target = reading.node_target or "labels"
    labels = arrays.pop(_OTHER_NAMES.get(target, target), arrays.get(target))
    names, masks = arrays.pop("node_names", None), [arrays.pop(name, None) for name in _MASKS]
    if labels is not None and labels.ndim not in (1, 2):
        file.fail(f"{target} must have a row for each node, not shape {labels.shape}.")
    try:
        sized = labels is not None and "node_features" not in arrays
        graph = _graph_of_arrays(arrays, records, file.path, len(labels) if sized else None)  # type: ignore[arg-type]
        if masks[0] is not None:
            records.node_splits = splits_of_masks(masks, np.ones(graph.n, bool))
    except QgtError as error:
        file.fail(str(error))
    for what, values in (("labels", labels), ("names", names)):
        if values is not None and (values.shape[:1] != (graph.n,) or not values.size):
            file.fail(
                f"the node {what} have shape {values.shape}, but there are {graph.n:,} nodes."
            )
    records.add(graph, file.shown, {})
    if labels is not None:
        records.node_values, records.conventions["node_target"] = [labels], target
    records.node_names = [] if names is None else [names]
    if unused := arrays.keys() - {target}:
        records.warn(f"Did not use the array(s) {', '.join(sorted(unused))} of {file.shown}.")
    return records


def _check_entries(file: File, lines: list[tuple[int, str]]) -> None:
    """SciPy believes the stated size, and reads 0,5 as 0."""
    banner = lines[0][1].lower().split() if lines else []
    body = [(number, text) for number, text in lines if text[0] != "%"]
    if len(banner) != 5 or banner[0].lstrip("%") != "matrixmarket" or not body:
        file.fail("expected a line such as %%MatrixMarket matrix coordinate real symmetric.", 1)
    sparse = banner[2] == "coordinate"
    size = re.fullmatch(r"([0-9]{1,9})\s+\1" + r"\s+([0-9]{1,18})" * sparse, body[0][1])
    if not size or not 0 < (n := int(size[1])) <= MAX_NODES or banner[3] == "complex":
        file.fail(f"a graph needs a real, square matrix of up to {MAX_NODES:,} rows.", body[0][0])
    count = int(size[2]) if sparse else n * n if banner[4] == "general" else n * (n + 1) // 2
    if count != len(body) - 1:
        file.fail(f"{count:,} entries are announced, but {len(body) - 1:,} follow.", body[0][0])
    real = r"[-+]?([0-9]++\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
    value = {"pattern": [], "integer": ["[-+]?[0-9]+"]}.get(banner[3], [real])
    entry = re.compile(r"[ \t]+".join(["[0-9]+"] * 2 * sparse + value))
    for number, text in body[1:]:
        if not entry.fullmatch(text):
            file.fail(f"{text[:60]!r} is no entry of a {banner[2]} {banner[3]} matrix.", number)


def _read_mtx(file: File, reading: Reading) -> Records:
    import scipy.io
    import scipy.sparse

    _check_entries(file, lines := file.lines())
    kept = [f"%%{lines[0][1].lstrip('%')}", *(text for _, text in lines if text[0] != "%")]
    try:
        found = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO("\n".join([*kept, ""]).encode())))
    except (ValueError, OverflowError) as error:
        file.fail(f"this is not a valid Matrix Market file: {str(error)[:200]}")
    found.eliminate_zeros()
    records, n = Records(), found.shape[0]
    pairs = np.stack([found.row, found.col], axis=1).astype(np.int64)
    weights = None if np.all(found.data == 1) else found.data.astype(np.float64)
    distinct = records.merge_edges(n, pairs, weights, lambda k: f"{file.shown}, {pairs[k] + 1}")
    one_way = ~np.isin(pairs @ [1, n], pairs @ [n, 1])
    records.counts["Read {:,} directed edge(s) as undirected."] += int(one_way.sum())
    weights = None if weights is None else weights[distinct.rows]
    graph = Graph.from_canonical(n, distinct.edges, weights=weights, name=file.path)
    records.add(graph, file.shown, {})
    records.node_names.append(np.arange(1, n + 1))
    return records


npz = Reader(_read_npz, (".npz",))
mtx = Reader(_read_mtx, (".mtx",))
