"""Draw the 127-qubit kicked Ising curves beside the published ones.

python tests/benchmarks/kicked_ising_curves.py --out docs/images/kicked-ising.png

Five steps run exactly on `fast`, and more on `tensor-network`. A refused point is left out.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from qgt_core import (
    Evolve,
    Expectation,
    Graph,
    Mixer,
    PauliSum,
    Program,
    TooLargeError,
    execute,
    get_backend,
    ising,
)

GOLDEN = json.loads((Path(__file__).parents[1] / "golden/kicked-ising.json").read_text())
DEVICE = Graph.from_edges(127, GOLDEN["edges"])
_NONE = {"values": [np.nan]}
OPTIONS = {5: {}, 9: {"tolerance": 0.01}, 20: {"tolerance": 0.03, "max_bond": 80}}


def job(case, theta):
    kick = Evolve(Mixer(127), theta / 2)
    steps = [kick, Evolve(ising(DEVICE), -np.pi / 4)] * case["steps"]
    steps += [kick] * case.get("final_x_layer", False)
    mean = [(1 / 127, "Z", (qubit,)) for qubit in range(127)]
    terms = [(1.0, case["word"], case["qubits"])] if "word" in case else mean
    return [Program(127, steps)], Expectation(PauliSum(127, terms))


def curve(case):
    options = OPTIONS[case["steps"]]
    backend = get_backend("tensor-network" if options else "fast", **options)
    points = []
    for k, published in enumerate(case["values"]):
        start = time.process_time()
        try:
            (result,) = execute(*job(case, k * np.pi / 32), backend=backend)
        except TooLargeError as refusal:
            points.append((np.nan, np.nan, time.process_time() - start))
            print(f"  {k:2} refused after {points[-1][2]:.1f} s: {refusal}")
            continue
        error = 0.0 if result.errors is None else float(result.errors)
        points.append((float(result.values), error, time.process_time() - start))
        gap = points[-1][0] - published
        print(
            f"  {k:2} off by {gap:8.1e}, stated {error:.1e}, {points[-1][2]:.1f} s", result.details
        )
    values, errors, seconds = np.transpose(points)
    worst = np.fmax.reduce(np.abs(values - case["values"]))
    print(f"{case['name']} on {backend.name}: worst {worst:.1e}, longest {seconds.max():.1f} s")
    return {"values": values.tolist(), "errors": errors.tolist(), "backend": backend.name}


def draw(curves, path):
    from matplotlib.figure import Figure

    cases = [
        c for c in GOLDEN["cases"] if np.isfinite(curves.get(c["name"], _NONE)["values"]).any()
    ]
    figure, angles = Figure((2.7 * len(cases), 2.8), layout="constrained"), np.arange(17) / 32
    for axes, case in zip(figure.subplots(1, len(cases), squeeze=False)[0], cases, strict=True):
        own = curves[case["name"]]
        axes.plot(angles, case["values"], color="0.6", label="published")
        axes.errorbar(angles, own["values"], own["errors"], fmt=".", label=own["backend"])
        axes.set_title(case["name"], fontsize=10)
        axes.legend(fontsize=8)
    figure.supxlabel("theta / pi", fontsize=10)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("kicked-ising.png"))
    parser.add_argument("--steps", type=int, nargs="+", default=[5, 9, 20])
    parser.add_argument("--keep", type=Path, help="A JSON file of finished curves, to resume from.")
    given = parser.parse_args()
    curves = json.loads(given.keep.read_text()) if given.keep and given.keep.exists() else {}
    for case in GOLDEN["cases"]:
        if case["steps"] in given.steps and case["name"] not in curves:
            curves[case["name"]] = curve(case)
            if given.keep:
                given.keep.write_text(json.dumps(curves))
    draw(curves, given.out)
