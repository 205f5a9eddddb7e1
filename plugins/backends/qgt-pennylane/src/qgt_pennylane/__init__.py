"""PennyLane backend for qgt."""
