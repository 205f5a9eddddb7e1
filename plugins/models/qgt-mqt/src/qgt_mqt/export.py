"""Hamiltonians and learned states for other programs, and their energy on a backend."""

from typing import Any

from qgt_core import Array, Backend, Expectation, Result, execute
from qgt_mqt.model import MQT
from qgt_mqt.qubits import qubit_amplitudes


def exported(model: MQT, bohr: Array, mapping: str) -> dict[str, Any]:
    """For each frame its Pauli terms and sparse state, ready for JSON."""
    hamiltonians = [model.hamiltonian(frame, unit="bohr", mapping=mapping) for frame in bohr]
    predicted, frames = model.predict(bohr, unit="bohr"), []
    for k, state in enumerate(model.amplitudes(model.aligned(bohr, "bohr"))):
        indices, amplitudes = qubit_amplitudes(model.sector, state, mapping)
        frames.append(
            {
                "energy": predicted.energies[k],
                "outside": predicted.outside[k],
                "terms": hamiltonians[k].terms(),
                "indices": indices,
                "amplitudes": amplitudes,
            }
        )
    return {"mapping": mapping, "qubits": hamiltonians[0].n_qubits, "frames": frames}


def measured(
    model: MQT, bohr: Array, mapping: str, backend: Backend, shots: int | None, seed: int
) -> list[Result]:
    """Prepare each frame's state with gates and measure its Hamiltonian, in one batch."""
    energies = [Expectation(model.hamiltonian(f, unit="bohr", mapping=mapping)) for f in bohr]
    programs = [model.program(frame, unit="bohr", mapping=mapping) for frame in bohr]
    return execute(programs, energies, backend=backend, shots=shots, seed=seed)
