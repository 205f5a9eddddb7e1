"""The ``tensor-network`` backend: deep programs on sparse graphs, to a stated tolerance.

The state is a network in the shape of the circuit's own graph, with one tensor A_v for each qubit
and one bond for each pair of qubits that share a gate:

    psi(s_1, ..., s_n) = sum over all bond indices of  prod_v A_v[s_v, the bonds at v].

A gate on a pair widens their bond, which is then cut back to its chi largest Schmidt values.

    gates        a program as matrices on one or two qubits, within the observable's light cone
    network      applying those matrices, with quimb's simple update
    readout      Pauli words from the network: as a `chain` if it is narrow, else as `trees`
    words        an observable as distinct Pauli words
    refinement   raising chi and shortening the time step until the values stop moving
    simulation   all of the above for one program
    evolver      the backend
"""

from qgt_tensor_network.evolver import TensorNetworkEvolver
from qgt_tensor_network.refinement import ToleranceError

__all__ = ["TensorNetworkEvolver", "ToleranceError"]
