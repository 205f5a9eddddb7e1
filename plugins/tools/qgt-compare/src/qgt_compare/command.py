"""``qgt compare``."""

import itertools
import re
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click

import qgt_compare
import qgt_data
from qgt_compare.scores import METRICS
from qgt_core import registry
from qgt_core.cli.options import (
    backend_options,
    claim_output,
    compute_options,
    json_option,
    out_option,
    report,
    seed_option,
    shots_option,
)
from qgt_core.executors import InProcess, current_executor, using_executor
from qgt_core.runs.resources import available_memory, thread_count
from qgt_data import data_options

_MOST_PROCESSES = 10
_BYTES_PER_PROCESS = 1e9
_BYTES_PER_PAIR_OF_GRAPHS = 40
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")


def _spreading(graphs: int, *, local: bool) -> AbstractContextManager[Any]:
    """A process for each core, as far as memory allows, unless there is a cluster or a device."""
    each = _BYTES_PER_PROCESS + _BYTES_PER_PAIR_OF_GRAPHS * graphs**2
    workers = min(thread_count(), _MOST_PROCESSES, int(available_memory() / each))
    installed = all(plugin.version for plugin in registry.plugins())
    if workers < 2 or not (installed and local) or not isinstance(current_executor(), InProcess):
        return nullcontext()
    from qgt_compare.running.processes import LocalProcesses

    return using_executor(LocalProcesses(workers))


def _new_folder(name: str) -> Path:
    paths = (Path(f"compare-{name}" + f"-{k}" * (k > 1)) for k in itertools.count(1))
    return next(path for path in paths if not path.exists())


@click.command()
@click.argument("data")
@out_option("The folder to write.  [default: a new compare-NAME]", required=False)
@click.option(
    "--models",
    metavar="NAME[:KEY=VALUE...],...",
    help="Models and kernels; see `qgt plugins`.  [default: all that suit the data]",
)
@click.option(
    "--split",
    metavar="HOW",
    help="random or scaffold folds, or a column.  [default: the data's own, else random]",
)
@click.option(
    "--folds", type=click.IntRange(min=1), help="[default: the data's own, else 10; 5 if large]"
)
@click.option(
    "--repeats",
    type=click.IntRange(1, 100),
    default=1,
    help="Cut into folds this often. On a fixed split, the number of seeds.",
)
@click.option(
    "--metric",
    metavar="NAME",
    help=f"{', '.join(METRICS)}.  [default: roc-auc, balanced-accuracy or mae, by task]",
)
@click.option("--shuffle-labels", is_flag=True, help="See what chance looks like.")
@backend_options
@shots_option
@seed_option
@data_options
@compute_options
@json_option
def compare(
    data: str,
    out: Path | None,
    overwrite: bool,
    models: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **settings: Any,
) -> None:
    """Find out whether quantum models beat classical ones on your data.

    DATA is a file, folder or archive, a TUDataset name, or demo. Every model is cross-validated
    on the same folds. An interrupted run resumes when the command is repeated.
    """
    dataset = qgt_data.load(data, **reading)
    out = out or _new_folder(dataset.name)
    claim_output(out, overwrite=overwrite, model="compare")
    names = None if models is None else [n.strip() for n in _COMMA_OUTSIDE_BRACKETS.split(models)]
    backend, own_backends = settings["backend"], ":backend=" in (models or "")
    local = not own_backends and (backend is None or backend.capabilities.local)
    with _spreading(len(dataset), local=local):
        result = qgt_compare.compare(dataset, names, **settings)
    qgt_compare.write_comparison(result, out, overwrite=overwrite)
    text = f"{result}\nReport: {out / 'report.html'}"
    report(as_json, result.summary() | {"out": out}, text)
