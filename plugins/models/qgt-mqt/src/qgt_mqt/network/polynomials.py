"""The control with no network."""

import itertools

import numpy as np

from qgt_core import Array
from qgt_mqt.geometry.alignment import principal_axes
from qgt_mqt.geometry.distances import shape_coordinates
from qgt_mqt.geometry.domain import Domain


def chebyshev_features(domain: Domain, bohr: Array, count: int) -> Array:
    """Polynomials of lowest degree in the logarithms of distances."""
    if not domain.dimension:
        return np.zeros((len(bohr), count))
    seen = shape_coordinates(domain.inputs(domain.geometries))
    axes = principal_axes(seen)[: domain.dimension]
    low, high = (seen @ axes.T).min(axis=0), (seen @ axes.T).max(axis=0)
    scaled = (2 * shape_coordinates(bohr) @ axes.T - low - high) / np.maximum(high - low, 1e-9)
    products = itertools.chain.from_iterable(
        itertools.combinations_with_replacement(range(len(axes)), degree)
        for degree in itertools.count(1)
    )
    powers = np.array(
        [np.bincount(p, minlength=len(axes)) for p in itertools.islice(products, count)]
    )
    terms = np.polynomial.chebyshev.chebvander(scaled, powers.max())
    return terms[:, np.arange(len(axes)), powers].prod(axis=-1)
