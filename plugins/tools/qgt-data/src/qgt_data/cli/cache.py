"""``qgt cache``."""

from collections import defaultdict
from pathlib import Path

import click

from qgt_core.cache import Cache, cache_folder, cache_limit
from qgt_core.cli.options import json_option, report, table
from qgt_core.runs.files import is_sealed
from qgt_core.runs.resources import format_bytes

_DOWNLOADS = "downloads"


def _contents() -> dict[str, list[tuple[Path, int]]]:
    """The files that can be made again, by kind. Records of paid tasks are not among them."""
    kinds = defaultdict(list)
    for entry in Cache(cache_folder()).entries():
        kinds[entry.path.parent.name].append((entry.path, entry.size))
    for path in cache_folder().glob("datasets/*.zip"):
        if is_sealed(path):
            kinds[_DOWNLOADS].append((path, path.stat().st_size))
    return dict(sorted(kinds.items()))


@click.group()
def cache() -> None:
    """Show or clear stored results and checkpoints."""


@cache.command()
@json_option
def show(as_json: bool) -> None:
    """Show where the cache is and what it holds."""
    sizes = {kind: [size for _, size in files] for kind, files in _contents().items()}
    kinds = {kind: {"entries": len(own), "bytes": sum(own)} for kind, own in sizes.items()}
    total, limit = sum(map(sum, sizes.values())), cache_limit()
    rows = [(kind, len(own), format_bytes(sum(own))) for kind, own in sizes.items()]
    heading = (
        f"{cache_folder()}: {format_bytes(total)} (results are limited to {format_bytes(limit)})"
    )
    report(
        as_json,
        {"folder": cache_folder(), "bytes": total, "limit": limit, "kinds": kinds},
        f"{heading}\n{table([('kind', 'entries', 'size'), *rows])}" if rows else heading,
    )


@cache.command()
@click.option("--kind", "kinds", multiple=True, help="Clear only this kind; may be repeated.")
@json_option
def clear(kinds: tuple[str, ...], as_json: bool) -> None:
    """Remove stored results and checkpoints.

    Data sets go only with --kind downloads. Records of paid tasks are never removed.
    """
    contents = _contents()
    if unknown := set(kinds) - contents.keys():
        held = ", ".join(contents) or "nothing"
        raise click.BadParameter(
            f"no {min(unknown)!r} is stored. The cache holds {held}.", param_hint="--kind"
        )
    files = [
        file for kind in set(kinds) or contents.keys() - {_DOWNLOADS} for file in contents[kind]
    ]
    for path, _ in files:
        path.unlink(missing_ok=True)
    size = sum(size for _, size in files)
    text = f"Removed {len(files):,} file(s), {format_bytes(size)}."
    report(as_json, {"removed": len(files), "bytes": size}, text)
