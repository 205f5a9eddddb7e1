"""What tests of several plugins share."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from qgt_core import Graph
from qgt_core.cli import main

ROOT = Path(__file__).resolve().parents[1]
QGT = str(Path(sys.executable).with_name("qgt"))


def golden(name):
    return json.loads((ROOT / "tests/golden" / f"{name}.json").read_text())


def golden_graph(case):
    return Graph.from_edges(case["n"], case["edges"], case.get("weights"))


def random_graph(n, density=0.5, *, seed=0, weighted=False):
    rng = np.random.default_rng(seed)
    edges = [pair for pair in itertools.combinations(range(n), 2) if rng.random() < density]
    return Graph.from_edges(n, edges, rng.uniform(-1.5, 1.5, len(edges)) if weighted else None)


def finite_difference(function, point, step=1e-5):
    """The central-difference gradient of a scalar function of an array."""
    point = np.asarray(point, dtype=float)
    shifts = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + s) - function(point - s)) / (2 * step) for s in shifts]
    return np.reshape(slopes, point.shape)


def qgt(*args):
    """Run the command in this process. An exception that would show a traceback is raised."""
    return CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)


def qgt_json(*args):
    result = qgt(*args, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def qgt_error(*args):
    """The message of a command that must fail."""
    result = qgt(*args)
    assert result.exit_code != 0, result.stdout
    return result.stderr


def qgt_process(*args, **options):
    """Run the installed command in a fresh process."""
    return subprocess.run([QGT, *map(str, args)], capture_output=True, text=True, **options)
