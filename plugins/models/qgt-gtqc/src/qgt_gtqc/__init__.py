"""Graph transformer with quantum-correlation attention."""
