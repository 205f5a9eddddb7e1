"""Options and output shared by all commands, so that each idea has one spelling."""

import functools
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

import click

from qgt_core.cache import using_cache
from qgt_core.errors import InputError
from qgt_core.execution.backends import get_backend
from qgt_core.executors import using_executor
from qgt_core.graph import Graph
from qgt_core.plugins.registry import parse_option, registry
from qgt_core.runs.files import to_json
from qgt_core.runs.folders import claim_run
from qgt_core.runs.outputs import claim_file
from qgt_core.runs.resources import thread_count, using_threads

__all__ = [
    "Command",
    "Numbers",
    "backend_option_values",
    "backend_options",
    "claim_output",
    "compute_options",
    "default_run_folder",
    "hamiltonian_options",
    "json_option",
    "key_values",
    "out_option",
    "parse_edges",
    "report",
    "seed_option",
    "shots_option",
    "stack",
    "table",
]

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
    """``--out`` and ``--overwrite``. Call :func:`claim_output` before any long work."""
    out = click.option("--out", type=click.Path(path_type=Path), required=required, help=help)
    return stack(out, overwrite_option)


def claim_output(out: Path, *, overwrite: bool, model: str | None = None) -> None:
    """Hold ``out`` until the command ends, or refuse it. With ``model`` it is a run folder."""
    context = click.get_current_context()
    if model is not None:
        context.with_resource(claim_run(out, model, overwrite=overwrite))
        return
    given = [v for key, v in context.params.items() if key != "out" and isinstance(v, str | Path)]
    inputs = [Path(value) for value in given if os.path.exists(value)]  # noqa: PTH110
    context.with_resource(claim_file(out, overwrite=overwrite, inputs=inputs))


def default_run_folder(source: str, model: str, seed: int) -> Path:
    """Where a training command writes when it has no ``--out``."""
    return Path("runs", f"{Path(source).name.split('.')[0]}-{model}-{seed}")


hamiltonian_options = stack(
    click.option(
        "--hamiltonian",
        metavar="NAME[:KEY=VALUE...]",
        default="ising",
        show_default=True,
        help="ising, xy, xxz or a plugin's, with its options.",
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


_MAX_NODES = 1000
_EDGE = re.compile(r"(\d+)-(\d+)(?::([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))?")


def parse_edges(text: str, nodes: int | None) -> Graph:
    """The graph written as ``0-1,1-2:0.5``, on ``nodes`` nodes or as few as it needs."""
    edges, weights = [], []
    for word in text.replace(",", " ").split():
        if not (match := _EDGE.fullmatch(word)):
            raise InputError(f"{word!r} is not an edge. Write 0-1, or 0-1:0.5 with a weight.")
        edges.append((int(match[1]), int(match[2])))
        weights.append(float(match[3] or 1))
    n = nodes or 1 + max(map(max, edges), default=0)
    if n > _MAX_NODES:
        raise InputError(f"A typed graph may have {_MAX_NODES} nodes; this one has {n}.")
    return Graph.from_edges(n, edges, weights if ":" in text else None)


def key_values(ctx: click.Context, param: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    """Callback for a repeated KEY=VALUE option. A value is JSON if it parses, otherwise text."""
    try:
        return dict(map(parse_option, pairs))
    except InputError as error:
        raise click.BadParameter(str(error)) from None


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


def _thread_limit(threads: int | None) -> AbstractContextManager[None]:
    """Libraries count the machine's cores, and do not see a container's quota."""
    if threads is None and thread_count() >= (os.cpu_count() or 1):
        return nullcontext()
    return using_threads(threads or thread_count())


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
            contexts.enter_context(_thread_limit(threads))
            if not no_cache:
                contexts.enter_context(using_cache())
            if scheduler is not None:
                cluster = registry.create("executor", executor, address=scheduler)
                contexts.enter_context(using_executor(cluster))
            return command(*args, **rest)

    return wrapper


def _one_line(text: str) -> str:
    """Newlines and terminal codes in a user's text, written as escapes."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def _width(text: str) -> int:
    """The columns that a terminal gives the text. A Chinese character takes two."""
    return len(text) + (0 if text.isascii() else sum(east_asian_width(c) in "WF" for c in text))


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Rows as aligned text; the first is the header."""
    cells = [[_one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = (
        [c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)] for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def report(as_json: bool, result: Mapping[str, Any], text: str) -> None:
    """Print a command's result: the object under ``--json``, otherwise the text."""
    click.echo(to_json(result) if as_json else text)
