"""The ``qgt`` command. Every subcommand is a plugin, loaded when it is needed."""

import gc
import os
import sys
import warnings
from typing import Any

import click

from qgt_core.errors import PluginError, QgtError, QgtWarning
from qgt_core.plugins.events import listening
from qgt_core.plugins.hooks import hookimpl
from qgt_core.plugins.registry import registry


class ProgressBars:
    """Draws progress on stderr, for tasks that last more than a moment."""

    def __init__(self) -> None:
        self.bars: dict[str, Any] = {}

    @hookimpl
    def qgt_progress(self, task: str, done: int, total: int, note: str) -> None:
        from tqdm import tqdm

        if task not in self.bars:
            self.bars[task] = tqdm(
                desc=task,
                total=total,
                delay=0.5,
                leave=not self.bars,
                disable=bool(self.bars) and not sys.stderr.isatty(),  # A log has no nested lines.
                mininterval=0.1 if sys.stderr.isatty() else 10,
            )
        bar = self.bars[task]
        bar.set_postfix_str(note, refresh=False)
        bar.update(done - bar.n)
        if done >= total:
            self.bars.pop(task).close()


class PluginCommands(click.Group):
    """Takes its commands from the registry, and turns a user's mistake into one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return registry.names("command")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        try:
            command: click.Command = registry.load("command", cmd_name)
        except PluginError as error:
            message = str(error)

            def fail() -> None:
                raise click.ClickException(message)

            return click.Command(
                cmd_name,
                callback=fail,
                short_help="Broken; run it to see why.",
                add_help_option=False,
                context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
            )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (QgtError, OSError, MemoryError) as error:
            if os.environ.get("QGT_DEBUG") or isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(str(error) or "Out of memory.") from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(
    cls=PluginCommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="qgt-core", prog_name="qgt")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Quantum graph learning. Results go to stdout, progress and warnings to stderr."""
    ctx.with_resource(warnings.catch_warnings())
    warnings.showwarning = _show_warning
    warnings.simplefilter("default", QgtWarning)
    if ctx.invoked_subcommand != "plugins":  # Listing must not import the installed listeners.
        ctx.with_resource(listening(ProgressBars()))


def run() -> None:
    """The console script. Collecting garbage among imported modules would take a third of it."""
    gc.set_threshold(50_000, 50, 100)
    try:
        main()
    finally:
        gc.freeze()
