"""Cache keys of jobs. They rest on what a program holds, never on the code that built it."""

import pickle
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from qgt_core.cache import content_key, pinned_source
from qgt_core.execution.canonical import Derived, is_built_in
from qgt_core.interfaces.hamiltonian import Hamiltonian, Mixer
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import StateEvolver
from qgt_core.program.hamiltonians import GraphHamiltonian
from qgt_core.program.programs import LayeredProgram, Program
from qgt_core.program.steps import Evolve, Pulse, Step
from qgt_core.runs.files import to_json


def _operator(hamiltonian: Hamiltonian) -> Any:
    if isinstance(hamiltonian, GraphHamiltonian):
        return [hamiltonian.graph, hamiltonian.xy, hamiltonian.zz]
    if isinstance(hamiltonian, Mixer):
        return repr(hamiltonian)
    return [hamiltonian.n_qubits, list(hamiltonian.terms())]


def _step(step: Step) -> Any:
    if isinstance(step, Evolve):
        return [_operator(step.hamiltonian), repr(step.angle)]
    if isinstance(step, Pulse):
        return [step.duration, [[_operator(h), repr(ends)] for h, *ends in step.ramps]]
    return repr(step)


def _program(program: Program) -> Any:
    if isinstance(program, LayeredProgram):
        return [_operator(program.hamiltonian), program.parameters]
    return [program.n_qubits, [_step(step) for step in program.steps], program.parameters]


def _setting(value: Any) -> Any:
    if isinstance(value, Hamiltonian):
        return _operator(value)
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if callable(value):
        raise TypeError("a function's behaviour cannot be pinned down")
    try:
        return to_json(value)
    except (TypeError, ValueError):
        return np.frombuffer(pickle.dumps(value), np.uint8)  # Only hashed, never loaded.


def job_key(backend: StateEvolver, observable: Observable, *settings: Any) -> str | None:
    """A hash of all that decides a job but its programs, or None if that cannot be pinned down."""
    source, kind = pinned_source(type(backend)), type(observable)
    if source is None or not is_built_in(kind) or kind is Derived:
        return None
    parts = (vars(backend) | {"capabilities": None}, asdict(backend.capabilities), vars(observable))
    try:
        described = [{key: _setting(value) for key, value in part.items()} for part in parts]
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return content_key(source, kind.__name__, described, settings)


def piece_key(job: str, programs: Sequence[Program], position: int) -> str:
    """The key of some of a job's programs, which must be canonical."""
    return content_key(job, [_program(program) for program in programs], position)
