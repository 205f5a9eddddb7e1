"""What the data fixes about a network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    """The counts of a network's inputs and outputs. A count of 0 leaves that part out.

    Attributes:
        channels: The features of a pair of nodes.
        summaries: Whether a node reads its own pair features: their diagonal and their row's sum.
        pooling: A graph's state is the sum of its nodes' states, over its relative size to this
            power: 0 for a total, 1 for a mean.
        mean_nodes, mean_degree: Of the training graphs.
    """

    labels: int
    features: int
    channels: int
    outputs: int
    per_node: bool
    mean_nodes: float
    summaries: bool = False
    edge_features: int = 0
    mean_degree: float = 1.0
    descriptors: int = 0
    pooling: float = 0.0
