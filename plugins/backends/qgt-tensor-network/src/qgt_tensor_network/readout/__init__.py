"""Expectation values of Pauli words from a network."""
