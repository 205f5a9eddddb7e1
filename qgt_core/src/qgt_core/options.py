"""Options and output shared by all commands, so that each idea has one spelling."""

import functools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from qgt_core.cache import using_cache
from qgt_core.execution import get_backend
from qgt_core.executors import using_executor
from qgt_core.registry import registry
from qgt_core.storage import to_json

Command = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    show_default=True,
    help="Seed of every random choice.",
)
shots_option = click.option(
    "--shots",
    type=click.IntRange(min=1),
    help="Measurements for each setting.  [default: exact values]",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an earlier --out.")


def stack(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several option decorators as one, in the order of the help text."""
    return lambda command: functools.reduce(lambda f, d: d(f), reversed(decorators), command)


def out_option(help: str, *, required: bool = True) -> Callable[[Command], Command]:
    """``--out`` and ``--overwrite``. Call ``storage.check_output`` before any long work."""
    out = click.option("--out", type=click.Path(path_type=Path), required=required, help=help)
    return stack(out, overwrite_option)


def default_run_folder(source: str, model: str, seed: int) -> Path:
    """Where a training command writes when it has no ``--out``."""
    return Path("runs", f"{Path(source).name.split('.')[0]}-{model}-{seed}")


hamiltonian_options = stack(
    click.option(
        "--hamiltonian", default="ising", show_default=True, help="ising, xy, xxz or a plugin's."
    ),
    click.option(
        "--anisotropy", type=float, default=0.5, show_default=True, help="Weight of ZZ in xxz."
    ),
)


class Numbers(click.ParamType):
    """Finite numbers separated by commas."""

    name = "A,B,..."

    def __init__(self, kind: Callable[[str], float] = float) -> None:
        self.kind = kind

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        if not isinstance(value, str):
            return tuple(value)
        try:
            numbers = tuple(self.kind(part) for part in value.split(","))
        except ValueError:
            numbers = (math.nan,)
        if not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not a list of numbers separated by commas.", param, ctx)
        return numbers


def key_values(ctx: click.Context, param: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    """Callback for a repeated KEY=VALUE option. A value is JSON if it parses, otherwise text."""
    options = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            value = text
        options[key.replace("-", "_")] = value
    return options


backend_option_values = click.option(
    "--backend-option",
    "-O",
    "backend_options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=key_values,
    help="An option of the backend; may be repeated.",
)


def backend_options(command: Command) -> Command:
    """``--backend`` and ``-O``. The command gets ``backend``: an instance, or None."""

    @click.option(
        "--backend", metavar="NAME", help="See `qgt plugins`.  [default: the best exact local one]"
    )
    @backend_option_values
    @functools.wraps(command)
    def wrapper(
        *args: Any, backend: str | None, backend_options: dict[str, Any], **rest: Any
    ) -> Any:
        if backend is None and backend_options:
            raise click.UsageError("--backend-option needs --backend.")
        chosen = None if backend is None else get_backend(backend, **backend_options)
        return command(*args, backend=chosen, **rest)

    return wrapper


def compute_options(command: Command) -> Command:
    """``--threads``, ``--no-cache`` and ``--scheduler``, applied around the command."""

    @click.option(
        "--threads", type=click.IntRange(1, 4096), help="Threads to use.  [default: every core]"
    )
    @click.option(
        "--no-cache", is_flag=True, help="Neither reuse nor store results or checkpoints."
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this cluster.")
    @click.option(
        "--executor",
        metavar="NAME",
        default="dask",
        show_default=True,
        help="The plugin that talks to --scheduler.",
    )
    @functools.wraps(command)
    def wrapper(
        *args: Any,
        threads: int | None,
        no_cache: bool,
        scheduler: str | None,
        executor: str,
        **rest: Any,
    ) -> Any:
        with ExitStack() as contexts:
            if threads is not None:
                from threadpoolctl import threadpool_limits

                # Libraries still to be imported read the variables; numpy is already loaded.
                for prefix in ("QGT", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM"):
                    os.environ[f"{prefix}_THREADS"] = str(threads)
                contexts.enter_context(threadpool_limits(threads))
            if not no_cache:
                contexts.enter_context(using_cache())
            if scheduler is not None:
                cluster = registry.create("executor", executor, address=scheduler)
                contexts.enter_context(using_executor(cluster))
            return command(*args, **rest)

    return wrapper


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Rows as aligned text; the first is the header."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def report(as_json: bool, result: Mapping[str, Any], text: str) -> None:
    """Print a command's result: the object under ``--json``, otherwise the text."""
    click.echo(to_json(result) if as_json else text)
