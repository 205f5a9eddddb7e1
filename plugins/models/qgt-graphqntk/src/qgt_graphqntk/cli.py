"""``qgt qntk``."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import click
import numpy as np

import qgt_data
from qgt_core import QgtWarning
from qgt_core.cli.options import (
    claim_output,
    compute_options,
    default_run_folder,
    json_option,
    out_option,
    report,
    seed_option,
    table,
)
from qgt_core.runs.folders import read_run, writing_run
from qgt_core.runs.outputs import writing_output
from qgt_data.options import data_options
from qgt_data.predictions import report_predictions
from qgt_graphqntk.options import choice, given, kernel_options, search_options
from qgt_graphqntk.settings import PROTOCOLS, SCALES, Settings


@click.group()
def qntk() -> None:
    """Graph neural tangent kernels and their quantum algorithm."""


def _words(values: dict[str, Any]) -> str:
    shown = {k: f"{v:.3g}" if isinstance(v, float) else v for k, v in given(values).items()}
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in shown.items())


def _cost_lines(costs: dict[str, Any] | None) -> list[str]:
    if costs is None:
        return []
    queries = (
        f" and {costs['oracle_queries']:.2g} oracle queries" if "oracle_queries" in costs else ""
    )
    return [
        f"A quantum computer would need {costs['qubits']} qubits, "
        f"{costs['estimates']:,} estimates{queries}."
    ]


def _warn_unconverged(count: int) -> None:
    if count:
        message = f"{count} chosen SVM fit(s) stopped at the step limit. Smaller -C avoids that."
        warnings.warn(message, QgtWarning, stacklevel=1)


@qntk.command()
@click.argument("data")
@out_option("The .npy file to write.")
@click.option("--blocks", type=int, default=3, show_default=True, help="The paper's L - 1.")
@click.option("--mlp-layers", type=int, default=2, show_default=True, help="The paper's R.")
@choice("scale", SCALES, "Sum, mean or weighted sum of neighbours.  [default: uniform]")
@click.option("--normalize/--raw", default=True, help="[default: normalize, to a unit diagonal]")
@kernel_options
@data_options
@compute_options
@json_option
def gram(
    data: str,
    out: Path,
    overwrite: bool,
    blocks: int,
    normalize: bool,
    features: str,
    seed: int,
    reading: dict[str, Any],
    as_json: bool,
    **fields: Any,
) -> None:
    """Write the Gram matrix of DATA: a file, a folder, a TUDataset name, or `demo`."""
    settings = Settings((blocks,), **given(fields))
    claim_output(out, overwrite=overwrite)
    graphs = qgt_data.load(data, **reading).graphs

    from qgt_graphqntk.costs import quantum_costs
    from qgt_graphqntk.features import Encoder
    from qgt_graphqntk.gram import Prepared, require_result

    require_result(len(graphs), len(graphs))
    encoder = Encoder.fit(features, graphs)
    prepared = Prepared.from_graphs(graphs, encoder, settings)
    values = prepared.kernel(normalize=normalize)[0]
    with writing_output(out, overwrite=overwrite) as file:
        np.save(file, values)
    costs = quantum_costs(prepared.batch, settings)
    result = {"out": out, "graphs": len(graphs), "features": encoder.kind, "quantum_costs": costs}
    text = f"Wrote a {len(graphs):,} x {len(graphs):,} matrix to {out}. Features: {encoder.kind}."
    report(as_json, result, "\n".join([text, *_cost_lines(costs)]))


@qntk.command()
@click.argument("data")
@choice(
    "protocol",
    PROTOCOLS,
    "authors tries the paper's grid and selects on the test folds, which is optimistic.",
    default="nested",
    show_default=True,
)
@click.option("--folds", type=int, help="[default: the data's own, else 10]")
@click.option("--repeats", type=int, default=1, help="Cut into shuffled folds this often.")
@search_options
@data_options
@compute_options
@json_option
def evaluate(
    data: str,
    protocol: str,
    folds: int | None,
    repeats: int,
    reading: dict[str, Any],
    as_json: bool,
    **fields: Any,
) -> None:
    """Cross-validate on DATA. The kernel and C are chosen inside each training fold."""
    from qgt_graphqntk import evaluation
    from qgt_graphqntk.search import Search

    search = (Search.authors if protocol == "authors" else Search)(**given(fields))
    dataset = qgt_data.load(data, **reading)
    found = evaluation.evaluate(dataset, search, protocol=protocol, folds=folds, repeats=repeats)
    _warn_unconverged(found.unconverged)
    result: dict[str, Any] = {
        found.metric: found.mean,
        "std": found.std,
        "optimistic": protocol == "authors",
    }
    result |= vars(found) | {"baseline": found.baseline.mean(), "targets": dataset.target_names}
    names = (
        ["accuracy"] if found.metric == "accuracy" else [f"MAE {n}" for n in dataset.target_names]
    )
    figures = np.stack([found.scores.mean(0), found.scores.std(0), found.baseline.mean(0)], axis=1)
    header = ["", "mean", "std", "majority class" if found.metric == "accuracy" else "mean target"]
    rows = [[name, *(f"{x:.4g}" for x in row)] for name, row in zip(names, figures, strict=True)]
    (favourite, count), *_ = Counter(_words(c | {"C": None}) for c in found.chosen).most_common()
    how = (
        "Nested cross-validation" if protocol == "nested" else "Optimistic: best on the test folds"
    )
    lines = [
        table([header, *rows]),
        f"{how}; {len(found.scores)} folds, {found.candidates} kernels.",
        f"Chosen in {count} fold(s): {favourite}.",
    ]
    report(as_json, result, "\n".join(lines))


@qntk.command()
@click.argument("data")
@out_option("The run folder to write.  [default: runs/DATA-qntk-SEED]", required=False)
@search_options
@data_options
@compute_options
@json_option
def train(
    data: str,
    out: Path | None,
    overwrite: bool,
    reading: dict[str, Any],
    as_json: bool,
    **fields: Any,
) -> None:
    """Choose a kernel by cross-validation, and fit all of DATA. `evaluate` scores this choice."""
    from qgt_graphqntk.model import RUN_KIND, KernelModel
    from qgt_graphqntk.search import Search

    search = Search(**given(fields))
    out = out or default_run_folder(data, "qntk", search.seed)
    claim_output(out, overwrite=overwrite, model=RUN_KIND)
    dataset = qgt_data.load(data, **reading)
    model = KernelModel.train(dataset.graphs, dataset.require_targets(), str(dataset.task), search)
    _warn_unconverged(not model.selection["converged"])
    chosen = model.candidate.describe() | {"C": model.selection["C"]}
    record = {"seed": search.seed, "data": data, "data_hash": dataset.content_hash}
    record |= {"reading": dataset.options, "targets": dataset.target_names} | model.manifest()
    with writing_run(out, RUN_KIND, record, overwrite=overwrite) as folder:
        model.write(folder)
    result = {"out": out, "graphs": len(dataset), "chosen": chosen, "quantum_costs": model.costs}
    lines = [f"Chose {_words(chosen)}.", *_cost_lines(model.costs), f"Wrote the model to {out}."]
    report(as_json, result, "\n".join(lines))


@qntk.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("data")
@data_options
@compute_options
@json_option
def predict(run: Path, data: str, reading: dict[str, Any], as_json: bool) -> None:
    """Predict every graph of DATA with the model in the run folder RUN."""
    from qgt_graphqntk.model import RUN_KIND, KernelModel

    model, record = KernelModel.load(run), read_run(run, RUN_KIND)
    graphs = qgt_data.load(data, **(record.get("reading", {}) | reading)).graphs
    report_predictions(as_json, graphs, model.predict(graphs), record.get("targets", ()))


@qntk.command()
@click.option(
    "--data",
    "folder",
    type=click.Path(path_type=Path),
    required=True,
    metavar="FOLDER",
    help="The data sets.",
)
@click.option(
    "--only", "column", multiple=True, metavar="NAME", help="A data set.  [default: all ten]"
)
@click.option(
    "--model", "row", multiple=True, metavar="NAME", help="GNTK, AttentionGNTK or GraphQNTK."
)
@click.option("--full-grid", is_flag=True, help="The paper's grid on the large sets too: hours.")
@seed_option
@compute_options
@json_option
def reproduce(
    folder: Path,
    column: tuple[str, ...],
    row: tuple[str, ...],
    full_grid: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Rebuild the paper's Tables 1 and 2. An interrupted run resumes.

    FOLDER holds gin/NAME for Table 1 and tu/NAME for Table 2, each a folder or a .zip file.
    """
    from qgt_graphqntk import paper

    cells = paper.reproduce(
        folder, column or list(paper.COLUMNS), row or paper.ROWS, full_grid, seed
    )
    report(as_json, {"cells": cells}, table(paper.as_rows(cells)))
