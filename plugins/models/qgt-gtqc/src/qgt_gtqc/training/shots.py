"""How many shots a trained model needs.

With S shots, a measured feature has noise of deviation at most 1 / sqrt(S). That noise is added to
the features of some graphs, for S = 100, 300, 1,000 and so on, until the predictions hardly move.
"""

import numpy as np
from torch import Tensor

from qgt_core import Array
from qgt_gtqc.inputs.batching import Batch
from qgt_gtqc.inputs.encoding import Inputs
from qgt_gtqc.inputs.noise import Noise
from qgt_gtqc.model import GraphModel

LADDER = tuple(first * 10**power for power in range(2, 10) for first in (1, 3))
PROBABILITY_SHIFT = 0.02
"""The mean change of a probability that counts as hardly moving."""
ADDED_SQUARED_ERROR = 0.1
"""For values: the mean squared change over the model's own squared error. RMSE then rises 5%."""
_GRAPHS = 128


def shots_needed(model: GraphModel, inputs: Inputs, graphs: Array, rmse: Array | None) -> int:
    """The first count of LADDER that is enough, given each target's ``rmse`` if they are values."""
    graphs, measured = graphs[:: -(-len(graphs) // _GRAPHS)], inputs.pairs.channels
    items = model.items(inputs, graphs)

    def predicted(deviation: float) -> Array:
        def noisy(batch: Batch) -> Tensor:
            noise, pairs = Noise(np.random.default_rng(batch.mask.shape)), batch.pairs.clone()
            pairs[..., :measured] = noise.added(pairs[..., :measured], deviation)
            return model(batch._replace(pairs=pairs))

        outputs = model.outputs(inputs, graphs, noisy)[items]
        found = model.target_coder.decode(outputs, inputs.design[items])
        return found.values if found.probabilities is None else found.probabilities

    def shift(shots: int) -> float:
        """In units of what is allowed."""
        change = (predicted(shots**-0.5) - exact).reshape(len(items), -1)
        if rmse is None:
            return float(np.abs(change).mean() / PROBABILITY_SHIFT)
        return float(np.sqrt(np.nanmean((change / rmse) ** 2) / ADDED_SQUARED_ERROR))

    exact = predicted(0.0)
    return next((shots for shots in LADDER if not shift(shots) > 1), LADDER[-1])
