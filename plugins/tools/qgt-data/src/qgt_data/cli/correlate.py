"""``qgt correlate``."""

import itertools
import math
import shutil
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import click
import numpy as np

import qgt_data
from qgt_core import (
    REAL_TYPES,
    Array,
    Backend,
    Correlators,
    Graph,
    TooLargeError,
    get_observable,
    graph_programs,
    package_versions,
    stream,
)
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
_SHOWN_VALUES = 30


def _require_disk(path: Path, size: int) -> None:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise TooLargeError(
            f"{path} needs {format_bytes(size)}, but its disk has {format_bytes(free)} free. "
            "Use --precision single, --max-nodes or --limit."
        )


def _add(archive: zipfile.ZipFile, key: str, array: Array) -> None:
    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


def _preview(graph: Graph, observable: str, values: Array) -> str:
    shown = itertools.islice(np.ndenumerate(values), _SHOWN_VALUES)
    rows = [(", ".join(map(str, index)), f"{value.round(4) + 0: .4f}") for index, value in shown]
    title = f"The first values of {observable} for graph {graph.name}, of shape {values.shape}:"
    return f"{title}\n{table([('index', ' value'), *rows])}"


def _preview_pairs(name: str | None, values: Array) -> str:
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
@click.option(
    "--observable",
    metavar="NAME[:KEY=VALUE...]",
    default="correlators",
    show_default=True,
    help="correlators, spins or a plugin's, with its options.",
)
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
    counted from 0, --out holds values_K, and errors_K if sampled. Correlators have the shape
    (n, n, 3, 3); --observable measures something else.
    """
    if out is not None:
        claim_output(out, overwrite=overwrite)
    observable = get_observable(job["observable"])
    dataset = qgt_data.load(data, keep_unlabelled=True, **reading)
    graphs = dataset.graphs if out is not None else dataset.graphs[:1]
    programs = graph_programs(graphs, job["angles"], job["hamiltonian"], job["anisotropy"])
    running = {key: job[key] for key in ("shots", "seed", "precision")}
    results = stream(programs, observable, backend=backend, **running)
    record = {"data": data, "graphs": len(graphs), **job, "reading": dataset.options}
    extra: dict[str, Any]
    if out is None:
        (result,) = results
        methods = Counter([result.method])
        extra = {"values": result.values, "errors": result.errors, "details": result.details}
        hint = f"Pass --out FILE.npz to compute and keep all {len(dataset):,} graph(s)."
        if observable == Correlators():
            text = f"{_preview_pairs(graphs[0].name, result.values)}\n{hint}"
        else:
            text = f"{_preview(graphs[0], job['observable'], result.values)}\n{hint}"
        record |= {"backend": result.backend, "precision": result.precision, "methods": methods}
    else:
        count = sum(math.prod(observable.shape(graph.n)) for graph in graphs)
        size = count * np.dtype(REAL_TYPES[job["precision"]]).itemsize
        _require_disk(out, size * (2 if job["shots"] else 1))
        with (
            writing_output(out, overwrite=overwrite) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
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
