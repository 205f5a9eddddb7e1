"""The studies of the paper's sections 3 and 6.1.

Each takes a folder for its figure and runs, and a number of seeds, and returns Markdown.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path


def _run(module: str, out: Path, seeds: int) -> str:
    markdown: str = import_module(f"qgt_gtqc.reproduce.{module}").study(out, seeds)
    return markdown


STUDIES: dict[str, Callable[[Path, int], str]] = {
    name: partial(_run, name.replace("-", "_"))
    for name in ("ground-states", "walks", "lattices", "covers")
}
