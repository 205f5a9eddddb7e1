"""``qgt qntk``."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.core import ParameterSource

import qgt_data
from qgt_core import Array, QgtWarning
from qgt_core.cli.options import (
    claim_output,
    compute_options,
    json_option,
    out_option,
    report,
    seed_option,
    table,
)
from qgt_core.runs.outputs import writing_output
from qgt_data import data_options
from qgt_data.learning import (
    PredictJob,
    TrainJob,
    predict_options,
    predict_run,
    train_options,
    train_run,
)
from qgt_graphqntk.cli.options import choice, given, kernel_options, search_options
from qgt_graphqntk.settings import PROTOCOLS, RUN_KIND, SCALES, Settings

_TITLES = {
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R2",
}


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


def _score_table(found: Any, targets: Sequence[str]) -> str:
    """Each metric of an Evaluation, then the main one for each of several targets."""
    rows = [(_TITLES[n], values, found.baseline_metrics[n]) for n, values in found.metrics.items()]
    if len(targets) > 1:
        titles = (f"{_TITLES[found.metric]} {target}" for target in targets)
        rows += zip(titles, found.scores.T, found.baseline.T, strict=True)
    cells = [
        [title, *(f"{x:.4g}" for x in (np.nanmean(own), np.nanstd(own), np.nanmean(baseline)))]
        for title, own, baseline in rows
        if np.isfinite(own).any()
    ]
    unskilled = "mean target" if found.metric == "mae" else "majority class"
    return table([["", "mean", "std", unskilled], *cells])


def _nulls(values: Array) -> Any:
    """Lists for JSON, which has no NaN."""
    return np.ma.masked_invalid(values).tolist()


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
    graphs = qgt_data.load(data, keep_unlabelled=True, **reading).graphs

    from qgt_graphqntk.gram import Prepared, require_result
    from qgt_graphqntk.kernel.features import Encoder
    from qgt_graphqntk.quantum.costs import quantum_costs

    require_result(len(graphs), len(graphs))
    encoder = Encoder.fit(features, graphs)
    prepared = Prepared.from_graphs(graphs, encoder, settings)
    values = prepared.kernel(normalize=normalize)[0]
    with writing_output(out, overwrite=overwrite) as file:
        np.save(file, values)
    costs = quantum_costs(prepared.union, settings)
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
@click.option(
    "--split",
    metavar="HOW",
    help="random, scaffold or a column.  [default: the data's own folds, else random]",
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
    split: str | None,
    folds: int | None,
    repeats: int,
    reading: dict[str, Any],
    as_json: bool,
    **fields: Any,
) -> None:
    """Cross-validate on DATA. The kernel and C are chosen inside each training fold."""
    from qgt_graphqntk.learning import evaluation
    from qgt_graphqntk.learning.search import Search

    search = (Search.authors if protocol == "authors" else Search)(**given(fields))
    dataset = qgt_data.load(data, **reading)
    found = evaluation.evaluate(
        dataset, search, protocol=protocol, folds=folds, repeats=repeats, split=split
    )
    _warn_unconverged(found.unconverged)
    means = {name: np.nanmean(values) for name, values in found.metrics.items()}
    result: dict[str, Any] = vars(found) | means
    result |= {"std": found.std, "optimistic": protocol == "authors"}
    result["scores"] = _nulls(found.scores)
    for name in ("metrics", "baseline_metrics"):
        result[name] = {metric: _nulls(values) for metric, values in result[name].items()}
    result |= {"baseline": np.nanmean(found.baseline), "targets": dataset.target_names}
    (favourite, count), *_ = Counter(_words(c | {"C": None}) for c in found.chosen).most_common()
    how = (
        "Nested cross-validation" if protocol == "nested" else "Optimistic: best on the test folds"
    )
    lines = [
        _score_table(found, dataset.target_names),
        f"{how}; {len(found.scores)} folds, {found.candidates} kernels.",
        f"Chosen in {count} fold(s): {favourite}.",
    ]
    report(as_json, result, "\n".join(lines))


@qntk.command()
@train_options()
@search_options
@compute_options
def train(job: TrainJob, **fields: Any) -> None:
    """Choose a kernel by cross-validation on the training graphs of DATA, and fit them.

    Graphs are held out only if DATA has its own split, or --split, --validation or --test is
    given. `evaluate` scores the whole procedure.
    """
    from qgt_graphqntk.learning.model import KernelModel
    from qgt_graphqntk.learning.search import Search

    search, source = Search(**given(fields)), click.get_current_context().get_parameter_source
    if all(source(name) is ParameterSource.DEFAULT for name in ("split", "validation", "test")):
        job = replace(job, validation=0, test=0)

    def fit(dataset: qgt_data.Dataset, split: qgt_data.Split, seed: int) -> KernelModel:
        graphs, y = [dataset.graphs[k] for k in split.train], dataset.require_targets()[split.train]
        own = replace(
            search, seed=seed, quantum=search.quantum and replace(search.quantum, seed=seed)
        )
        return KernelModel.train(
            graphs, y, str(dataset.task), own, intervals=not len(split.validation)
        )

    run = train_run(job, RUN_KIND, fit, seed=search.seed)
    _warn_unconverged(sum(not model.selection["converged"] for model in run.models))
    model = run.models[0]
    chosen = model.candidate.describe() | {"C": model.selection["C"]}
    result = run.result | {
        "graphs": len(run.dataset),
        "chosen": chosen,
        "quantum_costs": model.costs,
    }
    lines = [run.scores, f"Chose {_words(chosen)}.", *_cost_lines(model.costs)]
    report(job.as_json, result, "\n".join([*lines, f"Wrote the model to {run.out}."]))


@qntk.command()
@predict_options
@compute_options
def predict(job: PredictJob) -> None:
    """Predict every graph of DATA with the model in the run folder RUN."""
    from qgt_graphqntk.learning.model import KernelModel

    predict_run(job, RUN_KIND, KernelModel.load)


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
    from qgt_graphqntk.learning import paper

    cells = paper.reproduce(
        folder, column or list(paper.COLUMNS), row or paper.ROWS, full_grid, seed
    )
    report(as_json, {"cells": cells}, table(paper.as_rows(cells)))
