"""The compiled loops of the recursion: P Z P'^T, and the entrywise ReLU step.

A matrix is stored as *strips* of WIDTH adjacent columns (strips.py). One row of a strip is one
vector of WIDTH doubles (vectors.py), so a sparse combination of rows is a sum that never leaves
the registers. To multiply from the right as well, that product is transposed and combined again;
the result is therefore (P Z P'^T)^T (loops.py).

With plain numba loops in place of these vectors a block takes 1.5 times as long
(tests/benchmarks/graphqntk_plumbing.py).
"""
