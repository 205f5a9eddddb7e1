"""The command reference, from the commands themselves."""

import inspect
from collections import Counter
from collections.abc import Iterator

import click

from qgt_core.cli import main
from reference import table

_SHARED_FROM = 3


def _leaves(command: click.Command, path: str) -> Iterator[tuple[str, click.Command]]:
    if not isinstance(command, click.Group):
        yield path, command
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from _leaves(command.get_command(context, name), f"{path} {name}")


def _row(option: click.Option) -> tuple[str, str]:
    notes = [option.help or ""]
    if isinstance(option.type, click.Choice):
        notes.append(f"One of {', '.join(map(str, option.type.choices))}.")
    if option.required:
        notes.append("Required.")
    elif not option.is_flag and isinstance(option.default, str | int | float):
        notes.append(f"[default: {option.default}]")
    return ", ".join(f"`{name}`" for name in option.opts + option.secondary_opts), " ".join(notes)


def page() -> str:
    commands = dict(_leaves(main, "qgt"))
    rows = {
        path: [_row(p) for p in command.params if isinstance(p, click.Option) and not p.hidden]
        for path, command in commands.items()
    }
    counts = Counter(row for own in rows.values() for row in own)
    shared = sorted(row for row, count in counts.items() if count >= _SHARED_FROM)
    parts = ["# Commands", "## Shared options", table(("Option", "Meaning"), shared)]
    for path, command in commands.items():
        usage = " ".join([path, *command.collect_usage_pieces(click.Context(command))])
        parts += [f"## {path}", f"`{usage}`", inspect.cleandoc(command.help).replace("\b\n", "")]
        if own := [row for row in rows[path] if row not in shared]:
            parts.append(table(("Option", "Meaning"), own))
        if common := [row[0] for row in rows[path] if row in shared]:
            parts.append(f"Shared options: {', '.join(common)}.")
    return "\n\n".join(parts)
