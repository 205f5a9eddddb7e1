"""What each quantum step does to nested accuracy on MUTAG. Needs QGT_DATA."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

import qgt_data
from qgt_graphqntk import GraphNTK, GraphQNTK, Quantum, Search, evaluate

DEFAULT = {"quantum": Quantum()}
VARIANTS = {
    "classical": {},
    "roots, noiseless": {"quantum": Quantum(bits=None)},
    "roots, 6 bits": {"quantum": Quantum(bits=6)},
    "roots, 10 bits (default)": DEFAULT,
    "exact, 10 bits": {"quantum": Quantum("exact")},
    "default, diagonal attention": DEFAULT | {"attention": "diagonal"},
    "default, eq. 23": DEFAULT | {"predictor": "inverse"},
    "default, nearest mask": DEFAULT | {"mask": "nearest"},
    "default, random mask, Gershgorin": DEFAULT | {"mask": "random", "conditioner": "gershgorin"},
}
VARIANTS["the same, by accuracy"] = [*VARIANTS.values()][-1] | {"by_accuracy": True}

if __name__ == "__main__":
    mutag = qgt_data.load(Path(os.environ["QGT_DATA"], "gin/MUTAG.zip"))
    search, classical = Search((1, 3), inner_folds=3), GraphNTK().fit_transform(mutag)
    for name, changes in VARIANTS.items():
        found = evaluate(mutag, replace(search, **changes), repeats=3)
        line = f"{name}: {100 * found.mean:.1f} +- {100 * found.std:.1f}"
        if list(changes) == ["quantum"]:
            gram = GraphQNTK(**vars(changes["quantum"])).fit_transform(mutag)
            line += (
                f", Gram error {np.linalg.norm(gram - classical) / np.linalg.norm(classical):.4f}"
            )
        print(line, flush=True)
    shuffled = replace(mutag, targets=np.random.default_rng(0).permutation(mutag.targets))
    for name, changes in (("classical", {}), ("default", DEFAULT)):
        found = evaluate(shuffled, replace(search, **changes), repeats=3)
        print(f"{name}, shuffled labels: {100 * found.mean:.1f} +- {100 * found.std:.1f}")
    print(f"majority class: {100 * found.baseline.mean():.1f}", GraphQNTK().costs(mutag))
