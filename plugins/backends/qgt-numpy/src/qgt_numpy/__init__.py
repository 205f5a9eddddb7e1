"""The reference state-vector backend of qgt, on numpy alone."""

from qgt_numpy.evolver import NumpyEvolver

__all__ = ["NumpyEvolver"]
