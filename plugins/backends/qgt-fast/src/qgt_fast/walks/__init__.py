"""Quantum walks. XY and XXZ Hamiltonians keep the number k of qubits in state 1, so a walk of k
particles needs C(n, k) amplitudes instead of 2**n, and on those H is a real sparse matrix.

``amplitudes`` gives exp(-itM) for one particle, and ``particles`` the occupations of several.
"""
