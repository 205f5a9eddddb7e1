"""Gradients from values at shifted parameters, for backends that have none of their own."""
