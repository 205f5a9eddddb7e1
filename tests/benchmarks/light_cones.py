"""One Ising layer on whole data sets through each gate backend, against a closed form.

python tests/benchmarks/light_cones.py MUTAG.zip NCI1.zip
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np

import qgt_data
from qgt_core import correlations, get_backend, registry

ANGLES, TOLERANCE, MOST_SECONDS = [0.4, 0.7, 0.25], 1e-5, 60
EXAMPLE = Path(__file__).parents[2] / "examples/qgt-tensor/qgt_tensor.py"


def main(mutag, nci1):
    largest = sorted(qgt_data.load(nci1).graphs, key=lambda graph: graph.n)[-20:]
    sets = {"MUTAG": qgt_data.load(mutag).graphs, "NCI1's 20 largest": largest}
    names = [n for n in ("cirq", "qsim", "pennylane", "braket") if n in registry.names("backend")]
    backends = {name: get_backend(name) for name in names}
    backends["tensor"] = runpy.run_path(str(EXAMPLE))["TensorEvolver"]()
    for title, graphs in sets.items():
        wanted = correlations(graphs, ANGLES, backend="fast")
        for name, backend in backends.items():
            start = time.process_time()
            got = correlations(graphs, ANGLES, backend=backend)
            seconds = time.process_time() - start
            error = max(np.abs(a - b).max() for a, b in zip(got, wanted, strict=True))
            verdict = "pass" if error <= TOLERANCE and seconds <= MOST_SECONDS else "miss"
            print(
                f"{title:18} {name:10} {seconds:6.1f} s  error {error:.0e}  {verdict}", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
