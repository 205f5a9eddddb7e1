"""``qgt qntk``."""
