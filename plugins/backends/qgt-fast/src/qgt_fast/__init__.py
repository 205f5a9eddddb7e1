"""The tuned exact backend of qgt."""

from qgt_fast.evolver import FastEvolver

__all__ = ["FastEvolver"]
