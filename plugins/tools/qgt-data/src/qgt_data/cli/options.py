"""The reading options that every command shares."""

import functools
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from qgt_core.cli.options import Command, stack
from qgt_data.readers.reading import CHOICES, Reading

__all__ = ["data_options"]


def _label_weights(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        pairs = [part.rsplit("=", 1) for part in text.split(",")]
        return {label.strip(): float(weight) for label, weight in pairs}
    except ValueError:
        raise click.BadParameter(f"{text!r} is not LABEL=WEIGHT,LABEL=WEIGHT,...") from None


def _choice(name: str, help: str) -> Any:
    choices = click.Choice(CHOICES[name], case_sensitive=False)
    return click.option(f"--{name}", type=choices, help=help)


_OPTIONS = stack(
    click.option(
        "--target",
        multiple=True,
        metavar="COLUMN",
        help="What to learn: a column, a pattern such as 'NR-*', or all. May repeat.",
    ),
    _choice("task", "[default: judged from the target]"),
    click.option("--labels", type=click.Path(path_type=Path), help="A table of targets."),
    click.option("--format", metavar="READER", help="[default: judged from the file]"),
    click.option("--smiles-column", metavar="COLUMN", help="[default: the one named smiles]"),
    _choice("hydrogens", "As nodes, for SMILES and SDF.  [default: remove; with --coupling, add]"),
    click.option("--nodes", type=click.Path(path_type=Path), help="A table of node attributes."),
    click.option("--node-label", metavar="NAME", help="The node attribute that is a category."),
    click.option("--node-features", metavar="NAME,...", help="Node attributes that are numbers."),
    click.option("--node-target", metavar="NAME", help="Learn this node attribute, or 'labels'."),
    _choice("coupling", "Edge weights from distances.  [default for XYZ: inverse-square]"),
    click.option("--cutoff", type=float, help="Couple only atoms within this many Angstrom."),
    _choice("unit", "Of XYZ coordinates.  [default: angstrom]"),
    click.option(
        "--edge-couplings",
        metavar="LABEL=WEIGHT,...",
        callback=_label_weights,
        help="Edge weights from edge labels.",
    ),
    click.option("--encoding", metavar="NAME", help="Of text files.  [default: UTF-8]"),
    _choice("decimal", "The decimal mark, where it is ambiguous."),
    click.option("--skip-bad-rows", is_flag=True, help="Name bad rows, and go on without them."),
    click.option("--max-nodes", type=click.IntRange(min=1), help="Leave out larger graphs."),
    click.option("--limit", type=click.IntRange(min=1), help="Take a fixed random sample."),
)


def data_options(command: Command) -> Command:
    """Add the reading options. The command gets ``reading``, a dict of those the user gave."""

    @_OPTIONS
    @functools.wraps(command)
    def wrapper(*args: Any, **values: Any) -> Any:
        given = {field.name: values.pop(field.name, None) for field in fields(Reading)}
        reading = {k: v for k, v in given.items() if v is not None and v is not False and v != ()}
        return command(*args, reading=reading, **values)

    return wrapper
