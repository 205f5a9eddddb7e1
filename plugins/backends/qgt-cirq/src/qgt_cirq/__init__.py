"""Cirq and qsim backends for qgt."""
