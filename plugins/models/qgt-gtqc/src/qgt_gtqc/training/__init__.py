"""Fitting a model: the loop, its optimiser, checkpoints, threads and processes."""
