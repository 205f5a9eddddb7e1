"""The quantum algorithm's sums, which take the place of P Z P'^T and of the readout.

With m the largest entry of Z for a pair of graphs, the algorithm loads p = Z / m as probabilities
and prepares a circuit whose flag reads 0 with probability

    a = (mean of sqrt(p) over two neighbourhoods)^2        "roots", the paper's eq. 19
    a =  mean of p                                         "exact"

Amplitude estimation measures a, and m a is the mean that the recursion goes on with.

roots.py gives the first without noise. amplitude.py draws an estimate from its true distribution,
and emulation.py does so for every entry. on_backend.py takes the distributions from the circuits
in :mod:`qgt_graphqntk.circuits` instead. costs.py counts qubits and queries.
"""
