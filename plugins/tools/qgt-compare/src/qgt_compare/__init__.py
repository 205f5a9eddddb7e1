"""Compare every installed qgt model with classical controls."""
