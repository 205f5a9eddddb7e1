"""Measured quantities of a graph's quantum dynamics, as differentiable tensors."""
