"""Which model runs on which backend, from what each backend declares."""

from collections.abc import Callable
from functools import partial

import numpy as np

import qgt_core as core
from qgt_graphqntk import circuits
from qgt_mqt import attention_program
from reference import table

Job = tuple[core.Program, core.Observable]
BACKENDS = ("numpy", "fast", "tensor-network", "cirq", "qsim", "pennylane", "braket", "braket-ahs")
SHOTS = 400


def _graph_state(hamiltonian: str) -> Job:
    path = core.Graph.from_edges(3, [(0, 1), (1, 2)])
    return core.graph_programs([path], [0.55, 0.6, 0.3], hamiltonian, 0.5)[0], core.Correlators()


def _amplitude_estimation() -> Job:
    return circuits.amplitude_estimation(circuits.inner_product([0.6, 0.8], [1, 0]), bits=2)


def _aggregation() -> Job:
    program, flags = circuits.aggregation([[0.2, 0.9], [0.5, 0.7]], [1, 1], [1, 2])
    return program, core.Probabilities(flags)


def _attention() -> Job:
    rng = np.random.default_rng(0)
    arrays = (rng.normal(size=shape) for shape in ((1, 2), (6, 2, 3), (4, 2)))
    return attention_program(*arrays, query=0), core.Probabilities((0, 1))


def _energy() -> Job:
    from qgt_mqt import Molecule, Scan, train

    frames = [[[0, 0, 0], [0, 0, length]] for length in (0.7, 0.8, 0.9)]
    model = train(Scan.of(Molecule((1, 1)), frames, unit="angstrom"), width=2, layers=1, steps=1)
    hamiltonian = model.hamiltonian(frames[1], unit="angstrom")
    return model.program(frames[1], unit="angstrom"), core.Expectation(hamiltonian)


JOBS: dict[str, Callable[[], Job]] = {
    **{
        f"GTQC, `{name}`": partial(_graph_state, name) for name in ("ising", "xy", "xxz", "rydberg")
    },
    "GraphQNTK, aggregation": _aggregation,
    "GraphQNTK, amplitude estimation": _amplitude_estimation,
    "MQT, attention circuit": _attention,
    "MQT, energy of a learned state": _energy,
}


def modes(backend: str, job: Job) -> dict[str, int | None]:
    """The ways in which a backend declares that it can run a job, and the shots of each."""
    found = {}
    for mode, shots in (("exact", None), ("shots", SHOTS)):
        try:
            core.get_backend(backend).check(*job, shots)
        except core.CapabilityError:
            continue
        found[mode] = shots
    return found


def page() -> str:
    jobs = {title: build() for title, build in JOBS.items()}
    rows = [
        [title, *(", ".join(modes(backend, job)) or "no" for backend in BACKENDS)]
        for title, job in jobs.items()
    ]
    able = [core.get_backend(backend).capabilities for backend in BACKENDS]
    facts = [
        ["Gradients", *("own" if a.gradients else "shift rules" for a in able)],
        ["Precision", *(", ".join(a.precisions) for a in able)],
        ["Correlators of a pair", *("9" if a.all_correlators else "6" for a in able)],
    ]
    return f"""# Which model runs on which backend

Each cell is what the backend declares with its default options. `tests/test_compatibility.py` runs
every cell, and checks that each "no" is refused before any work.

{table(["", *(f"`{backend}`" for backend in BACKENDS)], rows + facts)}

The GTQC rows also hold for `qgt correlate` and for the `quantum-attention` aggregator in a kernel.
GraphQNTK and MQT train through exact formulas and need no backend; their rows are the circuits
behind those formulas, so only those take a backend.
`braket-ahs` runs `ising` [roughly, if you ask](braket.md#neutral-atoms)."""
