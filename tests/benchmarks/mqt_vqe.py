"""PennyLane's VQE at each of the 49 test points of H2 and H4, beside one MQT for the whole curve.

    OMP_NUM_THREADS=1 python tests/benchmarks/mqt_vqe.py

VQE uses all singles and doubles from Hartree-Fock, a sparse Hamiltonian, adjoint gradients on
lightning.qubit and BFGS. Both times include the Hamiltonians and leave out imports.
"""

import time

import numpy as np
import pennylane as qml
import torch  # noqa: F401  (imported before the clock starts)
from mqt_cases import PAPER, paper_points
from scipy.optimize import minimize

import qgt_mqt


def vqe(molecule, bohr):
    described = qml.qchem.Molecule(molecule["symbols"], bohr, basis_name=molecule["basis"])
    operator, n = qml.qchem.molecular_hamiltonian(described, method="pyscf")
    observable = qml.SparseHamiltonian(operator.sparse_matrix(range(n)), range(n))
    singles, doubles = qml.qchem.excitations(molecule["electrons"], n)
    start = qml.qchem.hf_state(molecule["electrons"], n)
    device = qml.device("lightning.qubit", wires=n)
    config = qml.devices.ExecutionConfig(gradient_method="adjoint")
    gates = [qml.DoubleExcitation] * len(doubles) + [qml.SingleExcitation] * len(singles)

    def energy_and_gradient(angles):
        steps = [g(a, w) for g, a, w in zip(gates, angles, doubles + singles, strict=True)]
        tape = qml.tape.QuantumScript(
            [qml.BasisState(start, range(n)), *steps],
            [qml.expval(observable)],
            trainable_params=range(1, len(steps) + 1),
        )
        (energy,), (gradient,) = device.execute_and_compute_derivatives([tape], config)
        return float(energy), np.array(gradient)

    return minimize(energy_and_gradient, np.zeros(len(gates)), jac=True, method="BFGS").fun


def by_vqe(name, geometries):
    return np.array([vqe(PAPER[name], bohr) for bohr in geometries])


def by_mqt(name, geometries):
    return qgt_mqt.train(name).predict(geometries, unit="bohr").energies


if __name__ == "__main__":
    for name in ("H2", "H4"):
        geometries, exact = paper_points(name)
        for label, method in [("VQE", by_vqe), ("MQT", by_mqt)]:
            start = time.process_time()
            errors = 1e3 * (method(name, geometries) - exact)
            print(
                f"{name} {label}: error mean {errors.mean():.1e}, max {errors.max():.1e}, min "
                f"{errors.min():.0e} mHa; {time.process_time() - start:.1f} s",
                flush=True,
            )
