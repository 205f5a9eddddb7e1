"""Connected components. SciPy's take 0.2 ms a call, which is more than a molecule's light cones."""

from qgt_core import Array
from qgt_fast.native.simd import kernel


@kernel
def label_components(edges: Array, labels: Array) -> None:
    """Turn ``labels``, which start as 0..n-1, into each node's component, numbered from 0."""
    for edge in range(len(edges)):  # Each node points to an earlier one of its component.
        i, j = edges[edge, 0], edges[edge, 1]
        while labels[i] != labels[j]:
            if labels[i] < labels[j]:
                i, j = j, i
            earlier, labels[i] = labels[i], labels[j]
            i = earlier
    count = 0
    for node in range(len(labels)):
        is_first = labels[node] == node
        labels[node], count = count if is_first else labels[labels[node]], count + is_first
