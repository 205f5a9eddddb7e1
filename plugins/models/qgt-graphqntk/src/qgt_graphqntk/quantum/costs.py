"""What a quantum computer would need for a Gram matrix. Loading its memory is not counted."""

import math
from typing import Any

import numpy as np

from qgt_graphqntk.circuits import register_size
from qgt_graphqntk.kernel.union import GraphUnion
from qgt_graphqntk.settings import Settings


def quantum_costs(union: GraphUnion, settings: Settings) -> dict[str, Any] | None:
    """Estimates, oracle queries and qubits. Exact probabilities have no finite query count.

    A query is one use of a sum's circuit or of its inverse. ``log10_coherent_queries`` is for
    one kernel entry when each estimate is nested in the next, as in the paper, and not measured.
    """
    if settings.quantum is None:
        return None
    bits, runs, depth = settings.quantum.bits, int(settings.quantum.runs), int(settings.depth)
    readouts = depth + 1 if settings.jumping_knowledge else 1
    estimates = (2 * depth - 1) * math.comb(len(union.inputs) + 1, 2)
    estimates += readouts * math.comb(len(union) + 1, 2)
    inputs = union.inputs
    width = inputs.shape[1] + 2 if union.has_vectors else len(np.unique(inputs))
    summing = 2 * register_size(np.diff(union.starts).max()) + (bits or 0)
    costs: dict[str, Any] = {
        "estimates": estimates,
        "qubits": 1 + max(summing, register_size(width)),
    }
    if bits is not None:
        steps = 2 ** int(bits) - 1
        queries = runs * (2 * steps + 1)
        costs["grover_steps"] = estimates * runs * steps
        costs["oracle_queries"] = estimates * queries
        costs["log10_coherent_queries"] = (depth + 1) * math.log10(queries)
    return costs
