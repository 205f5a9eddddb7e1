"""The network's few operations that differ between libraries, for prediction in numpy."""

import numpy as np

from qgt_core import Array

library = np


def constant(values: Array, like: Array) -> Array:
    return values


def detached(x: Array) -> Array:
    return x


def permuted(rows: Array, gather: Array, scatter: Array) -> Array:
    return rows[gather]


def lerp(start: Array, end: Array, weight: Array) -> Array:
    return start + weight * (end - start)


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    x = x - x.mean(axis=-1, keepdims=True)
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias


def softmax(x: Array) -> Array:
    from scipy import special

    return special.softmax(x, axis=-1)


def gelu(x: Array) -> Array:
    from scipy import special

    return x * special.ndtr(x)
