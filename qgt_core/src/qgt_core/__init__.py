"""The interfaces of qgt, and the calls that run a job on any backend."""

from qgt_core.errors import (
    CapabilityError,
    InputError,
    PluginError,
    QgtError,
    QgtWarning,
    TooLargeError,
)
from qgt_core.execution.backends import Backend, choose_backend, get_backend
from qgt_core.execution.estimates import (
    Estimate,
    device_names,
    estimate,
    estimate_correlations,
    get_device,
)
from qgt_core.execution.graph_states import (
    correlations,
    graph_programs,
    measure_correlations,
    stream_correlations,
)
from qgt_core.execution.jobs import execute, get_observable, gradients
from qgt_core.execution.scheduling import measure, stream
from qgt_core.graph import Array, Graph
from qgt_core.interfaces.aggregator import Aggregator, get_aggregator
from qgt_core.interfaces.hamiltonian import Hamiltonian, Mixer, PauliSum, PauliTerm
from qgt_core.interfaces.kernel import Kernel
from qgt_core.interfaces.model import LabelledNodes, Model, NodeModel
from qgt_core.interfaces.observable import Observable, PauliObservable
from qgt_core.interfaces.state_evolver import (
    REAL_TYPES,
    Capabilities,
    Cost,
    Resources,
    Result,
    StateEvolver,
)
from qgt_core.plugins.events import Progress, hooks, listening
from qgt_core.plugins.hooks import hookimpl
from qgt_core.plugins.registry import package_versions, registry, split_options
from qgt_core.program.aggregators import NeighbourMean, NeighbourSum
from qgt_core.program.correlators import Correlators
from qgt_core.program.hamiltonians import GraphHamiltonian, hamiltonian_builder, ising
from qgt_core.program.observables import Expectation, Probabilities, Spins
from qgt_core.program.programs import LayeredProgram, Program, checked_angles, checked_parameters
from qgt_core.program.steps import (
    FIXED_GATES,
    ROTATION_GENERATORS,
    Evolve,
    Gate,
    Param,
    Pulse,
    Reset,
    Step,
    angle_value,
)

__all__ = [
    "FIXED_GATES",
    "REAL_TYPES",
    "ROTATION_GENERATORS",
    "Aggregator",
    "Array",
    "Backend",
    "Capabilities",
    "CapabilityError",
    "Correlators",
    "Cost",
    "Estimate",
    "Evolve",
    "Expectation",
    "Gate",
    "Graph",
    "GraphHamiltonian",
    "Hamiltonian",
    "InputError",
    "Kernel",
    "LabelledNodes",
    "LayeredProgram",
    "Mixer",
    "Model",
    "NeighbourMean",
    "NeighbourSum",
    "NodeModel",
    "Observable",
    "Param",
    "PauliObservable",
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
    "Resources",
    "Result",
    "Spins",
    "StateEvolver",
    "Step",
    "TooLargeError",
    "angle_value",
    "checked_angles",
    "checked_parameters",
    "choose_backend",
    "correlations",
    "device_names",
    "estimate",
    "estimate_correlations",
    "execute",
    "get_aggregator",
    "get_backend",
    "get_device",
    "get_observable",
    "gradients",
    "graph_programs",
    "hamiltonian_builder",
    "hookimpl",
    "hooks",
    "ising",
    "listening",
    "measure",
    "measure_correlations",
    "package_versions",
    "registry",
    "split_options",
    "stream",
    "stream_correlations",
]
