"""Poses, labellings and the region that a model covers. Lengths are in Bohr.

A stack of geometries has the shape (frames, atoms, 3).
"""
