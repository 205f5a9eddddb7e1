"""A register's operations as numba kernels.

A batch of states has shape (items, 2, 2**n): a real and an imaginary *plane*. Bit k of an index x
is qubit k, and z_k is +1 where it is clear, else -1. The lanes of a vector are the lowest bits of
x, so a gate on one of those qubits shuffles lanes, and on any other it pairs two vectors. Each
kernel does the share of ``worker`` among ``workers``, and adds its sums to ``sums[worker]``.
"""
