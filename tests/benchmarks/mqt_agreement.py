"""How closely the attention circuit and the exported states agree with each installed backend.

python tests/benchmarks/mqt_agreement.py [attention] [export] [spectrum] [pose]
"""

import functools
import sys

import numpy as np
import pennylane as qml
import torch
from mqt_cases import PAPER, bent, paper_points, posed

import qgt_mqt
from qgt_core import Expectation, Probabilities, execute, gradients, registry
from qgt_core.states import basis_bits
from qgt_mqt.settings import MAPPINGS

GATE_BACKENDS = ("numpy", "pennylane", "cirq", "qsim", "braket")
BACKENDS = [name for name in GATE_BACKENDS if name in registry.names("backend")]


@functools.cache
def model_and_frame(name):
    return qgt_mqt.train(name, steps=0), paper_points(name)[0][24]


def attention():
    """Two tokens of width 2 (12 qubits), and the gradient of a weighted sum of one output."""
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in [(2, 2), (6, 2, 3), (4, 2)]]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    mixed, weights = qgt_mqt.mixing_attention(*tensors), rng.normal(size=2)
    slopes = torch.autograd.grad(mixed[1] @ torch.tensor(weights), tensors)
    expected = np.concatenate([slope.ravel() for slope in slopes])
    program = qgt_mqt.attention_program(*arrays, query=1)
    cotangent = (1.0 - 2.0 * basis_bits(np.arange(4), 2)) @ weights
    for backend in BACKENDS:
        values = qgt_mqt.circuit_attention(*arrays, backend=backend)
        (found,) = gradients([program], Probabilities(range(2)), [cotangent], backend=backend)
        print(
            f"{backend:9} attention {np.abs(values - mixed.detach().numpy()).max():.0e}, "
            f"gradient {np.abs(found - expected).max():.0e}",
            flush=True,
        )


def export():
    """H4 (8 qubits) and LiH (12) at 2.5 Bohr, under both mappings."""
    jobs = [(*model_and_frame(name), mapping) for name in ("H4", "LiH") for mapping in MAPPINGS]
    for backend in BACKENDS:
        errors = []
        for model, frame, mapping in jobs:
            energy = Expectation(model.hamiltonian(frame, unit="bohr", mapping=mapping))
            program = model.program(frame, unit="bohr", mapping=mapping)
            (result,) = execute([program], energy, backend=backend)
            errors.append(result.values - model.predict(frame, unit="bohr").energies[0])
        print(f"{backend:9} measured - predicted energy {np.abs(errors).max():.0e} Ha", flush=True)


def spectrum():
    """All 256 eigenvalues, against qchem with its own integrals and with PySCF's."""
    for name in ("H2", "H4"):
        model, frame = model_and_frame(name)
        theirs = qml.qchem.Molecule(PAPER[name]["symbols"], frame, basis_name=PAPER[name]["basis"])
        for method in ("dhf", "pyscf"):
            operator, n = qml.qchem.molecular_hamiltonian(theirs, method=method)
            expected = np.linalg.eigvalsh(operator.sparse_matrix(range(n)).toarray())
            ours = [model.hamiltonian(frame, unit="bohr", mapping=m) for m in MAPPINGS]
            error = np.abs(np.linalg.eigvalsh([h.apply(np.eye(2**n)) for h in ours]) - expected)
            print(f"{name} spectrum against qchem ({method}): {error.max():.0e} Ha", flush=True)


def pose():
    """Ten random poses of water, inside the training range and far outside it."""
    frames = bent([0.9, 1.1, 0.9, 1.1], [0.9, 0.9, 1.1, 1.1], [95, 115, 115, 95])
    scan = qgt_mqt.Scan.of(qgt_mqt.Molecule((8, 1, 1)), frames, unit="angstrom")
    model = qgt_mqt.train(scan, steps=5, features=32)
    for frame in bent([0.96, 2.0], [1.0, 0.7], [104, 180]):
        found = model.predict(posed([frame] * 10), unit="angstrom")
        print(f"water, outside {found.outside[0]}: spread {np.ptp(found.energies):.0e} Ha")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (attention, export, spectrum, pose)}
    for name in sys.argv[1:] or parts:
        parts[name]()
