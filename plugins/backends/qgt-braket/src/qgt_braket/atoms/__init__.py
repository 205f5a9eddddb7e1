"""Neutral atoms: the ``rydberg`` Hamiltonian and the ``braket-ahs`` backend."""
