"""The Molecular Quantum Transformer."""
