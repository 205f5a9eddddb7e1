"""RDKit's descriptors of whole molecules, at a scale that a network can read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qgt_core import Array
from qgt_gtqc.inputs.columns import mean_and_scale

_LINEAR_RANGE = 3.0


@dataclass(frozen=True)
class DescriptorCoder:
    """Standardises each descriptor, and damps values far outside the training molecules' range."""

    mean: Array
    scale: Array

    @classmethod
    def fit(cls, descriptors: Array) -> Self:
        return cls(*mean_and_scale(descriptors))

    def encode(self, descriptors: Array) -> Array:
        standard = (descriptors - self.mean) / self.scale
        return (_LINEAR_RANGE * np.tanh(standard / _LINEAR_RANGE)).astype(np.float32)
