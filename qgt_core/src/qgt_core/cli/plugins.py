"""``qgt plugins``."""

from collections import Counter
from dataclasses import asdict

import click

from qgt_core.cli.options import json_option, report, table
from qgt_core.errors import PluginError
from qgt_core.plugins.registry import KINDS, Plugin, registry


def _problem(plugin: Plugin) -> str | None:
    try:
        registry.load(plugin.kind, plugin.name)
    except PluginError as error:
        return str(error)
    return None


@click.command()
@click.option("--kind", type=click.Choice(KINDS), help="List only this kind.")
@click.option("--check", is_flag=True, help="Import each plugin, and fail if one is broken.")
@json_option
def plugins(kind: str | None, check: bool, as_json: bool) -> None:
    """List the installed plugins."""
    if check:
        _ = registry.listeners  # Also list what the listeners register.
    found = registry.plugins(kind)
    claims = Counter((plugin.kind, plugin.name) for plugin in found)
    problems = [_problem(p) if check or claims[p.kind, p.name] > 1 else None for p in found]
    rows = [(p.kind, p.name, p.distribution, p.version) for p in found]
    report(
        as_json,
        {"plugins": [asdict(p) | {"problem": why} for p, why in zip(found, problems, strict=True)]},
        table([("kind", "name", "distribution", "version"), *rows]),
    )
    for problem in dict.fromkeys(filter(None, problems)):
        click.echo(f"Error: {problem}", err=True)
    if check and any(problems):
        raise SystemExit(1)
