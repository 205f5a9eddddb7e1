"""``qgt correlate``."""

import errno
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

import qgt_data
from qgt_core import Array, Backend, QgtError, TooLargeError, package_versions, stream_correlations
from qgt_core.cli.options import (
    Numbers,
    backend_options,
    claim_output,
    compute_options,
    hamiltonian_options,
    json_option,
    out_option,
    report,
    seed_option,
    shots_option,
    table,
)
from qgt_core.runs.files import to_json
from qgt_core.runs.folders import FORMAT_VERSION
from qgt_core.runs.outputs import writing_output
from qgt_core.runs.resources import format_bytes
from qgt_data.cli.options import data_options

_SHOWN_PAIRS = 10


@contextmanager
def _writing_npz(path: Path, size: int, overwrite: bool) -> Iterator[zipfile.ZipFile]:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise TooLargeError(
            f"{path} needs {format_bytes(size)}, but its disk has {format_bytes(free)} free. "
            "Use --precision single, --max-nodes or --limit."
        )
    try:
        with (
            writing_output(path, overwrite=overwrite) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            yield archive
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise QgtError(
            f"Cannot write {path}: {error.strerror}. Make room, or choose another --out."
        ) from None


def _add(archive: zipfile.ZipFile, key: str, array: Array) -> None:
    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


def _preview(name: str | None, values: Array) -> str:
    pairs = [(i, j) for i in range(min(len(values), 5)) for j in range(i + 1, len(values))]
    rows = [
        (i, j, *(f"{value: .4f}" for value in values[i, j].ravel().round(4) + 0))
        for i, j in pairs[:_SHOWN_PAIRS]
    ]
    header = ("i", "j", *(f" {a}{b}" for a in "XYZ" for b in "XYZ"))
    return f"The first pairs of graph {name}:\n{table([header, *rows])}"


@click.command()
@click.argument("data")
@click.option("--angles", type=Numbers(), required=True, help="theta_0,t_1,theta_1,...,t_p,theta_p")
@out_option("An .npz file for all values.  [default: show the first graph's]", required=False)
@hamiltonian_options
@backend_options
@shots_option
@seed_option
@click.option(
    "--precision", type=click.Choice(["double", "single"]), default="double", show_default=True
)
@data_options
@compute_options
@json_option
def correlate(
    data: str,
    out: Path | None,
    overwrite: bool,
    backend: Backend,
    reading: dict[str, Any],
    as_json: bool,
    **job: Any,
) -> None:
    """Compute all pair correlators of each graph's quantum state.

    DATA is a file, folder or archive, a TUDataset name, or demo, tiny or covers. For graph K,
    counted from 0, --out holds values_K of shape (n, n, 3, 3), and errors_K if sampled.
    """
    if out is not None:
        claim_output(out, overwrite=overwrite)
    dataset = qgt_data.load(data, **reading)
    graphs = dataset.graphs if out is not None else dataset.graphs[:1]
    results = stream_correlations(graphs, backend=backend, **job)
    record = {"data": data, "graphs": len(graphs), **job, "reading": dataset.options}
    extra: dict[str, Any]
    if out is None:
        (result,) = results
        methods = Counter([result.method])
        extra = {"values": result.values, "errors": result.errors, "details": result.details}
        hint = f"Pass --out FILE.npz to compute and keep all {len(dataset):,} graph(s)."
        text = f"{_preview(graphs[0].name, result.values)}\n{hint}"
        record |= {"backend": result.backend, "precision": result.precision, "methods": methods}
    else:
        size = sum(graph.n**2 for graph in graphs) * (72 if job["precision"] == "double" else 36)
        with _writing_npz(out, size * (2 if job["shots"] else 1), overwrite) as archive:
            used, details = [], []
            for k, result in enumerate(results):
                _add(archive, f"values_{k}", result.values)
                if result.errors is not None:
                    _add(archive, f"errors_{k}", result.errors)
                used.append(result.method)
                details.append(result.details)
            methods = Counter(used)
            record |= {"backend": result.backend, "precision": result.precision, "methods": methods}
            origin = {"data_hash": dataset.content_hash, "versions": package_versions()}
            whole = {"format_version": FORMAT_VERSION, **record, **origin, "details": details}
            _add(archive, "names", np.array([graph.name or "" for graph in graphs]))
            _add(archive, "methods", np.array(used))
            _add(archive, "record", np.array(to_json(whole)))
        extra, text = {"out": out}, f"Wrote {len(graphs):,} graph(s) to {out}."
    how = f"Backend {result.backend}, {result.precision} precision: {', '.join(methods)}."
    report(as_json, record | extra, f"{text}\n{how}")
