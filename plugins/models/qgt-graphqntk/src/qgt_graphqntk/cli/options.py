"""The options that the ``qgt qntk`` commands share."""

import functools
from typing import Any

import click

from qgt_core import Backend
from qgt_core.cli.options import Command, Numbers, backend_options, seed_option, stack
from qgt_graphqntk import settings
from qgt_graphqntk.settings import Quantum


def choice(name: str, choices: tuple[str, ...], help: str, *names: str, **more: Any) -> Any:
    return click.option(f"--{name}", *names, type=click.Choice(choices), help=help, **more)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def kernel_options(command: Command) -> Command:
    """What a single kernel and a search share. The command gets ``quantum``, a Quantum or None."""

    @choice("attention", settings.ATTENTIONS, "After every block but the last.  [default: none]")
    @click.option(
        "--jumping-knowledge/--no-jumping-knowledge",
        default=True,
        help="Read out every block, or only the last.  [default: every block]",
    )
    @choice("features", settings.FEATURES, "What the kernel sees of a node.", default="auto")
    @click.option("--aggregator", metavar="NAME", help="Replaces --scale; see `qgt plugins`.")
    @click.option("--quantum", is_flag=True, help="The kernel that the quantum algorithm measures.")
    @choice(
        "aggregation",
        settings.AGGREGATIONS,
        "Eq. 19, or without its bias.  [default: roots; exact for node attributes]",
    )
    @click.option("--bits", type=int, help=f"Of amplitude estimation.  [default: {Quantum.bits}]")
    @click.option("--runs", type=int, help=f"Whose median is kept.  [default: {Quantum.runs}]")
    @click.option("--noiseless", is_flag=True, help="Exact probabilities in place of estimates.")
    @backend_options
    @seed_option
    @functools.wraps(command)
    def wrapper(*args: Any, quantum: bool, noiseless: bool, backend: Backend, **rest: Any) -> Any:
        fields = {name: rest.pop(name) for name in ("aggregation", "bits", "runs")}
        fields = given(fields | {"backend": backend})
        if not quantum and (fields or noiseless):
            raise click.UsageError(f"--{next(iter(fields), 'noiseless')} needs --quantum.")
        if noiseless and fields.keys() & {"bits", "runs"}:
            raise click.UsageError("--noiseless estimates nothing. Leave out --bits and --runs.")
        if rest["aggregator"] and (rest.get("scale") or rest.get("scales")):
            raise click.UsageError("--aggregator replaces --scale. Give only one of them.")
        if noiseless:
            fields["bits"] = None
        return command(
            *args, quantum=Quantum(seed=rest["seed"], **fields) if quantum else None, **rest
        )

    for parameter in wrapper.__click_params__:
        if parameter.name == "backend":
            parameter.help = "Run the circuits on this simulator.  [default: emulate them]"
    return wrapper


search_options = stack(
    click.option("--blocks", type=Numbers(int), help="Depths to try.  [default: 1,3,5]"),
    click.option("--mlp-layers", type=Numbers(int), help="ReLU layers in a block.  [default: 2]"),
    choice("scale", settings.SCALES, "May repeat.  [default: all]", "scales", multiple=True),
    choice(
        "scaling",
        settings.SCALINGS,
        "May repeat.  [default: normalized and raw]",
        "scalings",
        multiple=True,
    ),
    click.option("--strengths", "-C", type=Numbers(), help="Values of C.  [default: 0.01 up]"),
    choice("predictor", settings.PREDICTORS, "inverse is eq. 23.  [default: svm, or ridge]"),
    choice("mask", settings.MASKS, "Sparsify the training matrix. random is the paper's."),
    choice("conditioner", settings.CONDITIONERS, "Condition the training matrix."),
    click.option("--inner-folds", type=int, help="Folds that choose a kernel.  [default: 5]"),
    click.option("--sample", type=int, help="The most graphs in those folds.  [default: 2000]"),
    click.option(
        "--by-accuracy",
        is_flag=True,
        default=None,
        help="As the paper: choose by accuracy, without class weights or probabilities.",
    ),
    kernel_options,
)
