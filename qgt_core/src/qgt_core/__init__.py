"""The interfaces of qgt, and the calls that run a job on any backend."""

from qgt_core.aggregator import Aggregator, NeighbourMean, NeighbourSum
from qgt_core.errors import (
    CapabilityError,
    InputError,
    PluginError,
    QgtError,
    QgtWarning,
    TooLargeError,
)
from qgt_core.estimators import Kernel, Model
from qgt_core.evolver import Capabilities, Result, StateEvolver
from qgt_core.execution import Backend, choose_backend, execute, get_backend, gradients
from qgt_core.graph import Array, Graph
from qgt_core.graph_states import correlations, graph_programs, measure_correlations
from qgt_core.hamiltonians import GraphHamiltonian, Hamiltonian, Mixer, PauliSum, PauliTerm
from qgt_core.hooks import Progress, hookimpl, listening
from qgt_core.observables import Correlators, Expectation, Observable, Probabilities
from qgt_core.program import LayeredProgram, Program
from qgt_core.registry import registry
from qgt_core.steps import Evolve, Gate, Param, Pulse, Reset

__all__ = [
    "Aggregator",
    "Array",
    "Backend",
    "Capabilities",
    "CapabilityError",
    "Correlators",
    "Evolve",
    "Expectation",
    "Gate",
    "Graph",
    "GraphHamiltonian",
    "Hamiltonian",
    "InputError",
    "Kernel",
    "LayeredProgram",
    "Mixer",
    "Model",
    "NeighbourMean",
    "NeighbourSum",
    "Observable",
    "Param",
    "PauliSum",
    "PauliTerm",
    "PluginError",
    "Probabilities",
    "Program",
    "Progress",
    "Pulse",
    "QgtError",
    "QgtWarning",
    "Reset",
    "Result",
    "StateEvolver",
    "TooLargeError",
    "choose_backend",
    "correlations",
    "execute",
    "get_backend",
    "gradients",
    "graph_programs",
    "hookimpl",
    "listening",
    "measure_correlations",
    "registry",
]
