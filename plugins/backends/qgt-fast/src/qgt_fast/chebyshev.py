"""The Chebyshev series of exp(-i phase x) on [-1, 1], which evolves without a matrix."""

import numpy as np

from qgt_core import Array, TooLargeError

MAX_PHASE = 1e6


def check_phase(phase: float, what: object) -> None:
    """Refuse an evolution that would take millions of terms."""
    if not phase <= MAX_PHASE:
        raise TooLargeError(
            f"Evolving under {what} has time x norm = {phase:.3g}, and the limit is "
            f"{MAX_PHASE:.0e}. Use a shorter time or smaller weights."
        )


def spectrum(couplings: Array, xy: float, zz: float) -> tuple[Array, Array]:
    """The centre and half-width of an interval that holds H's spectrum, for (items, n, n) weights.

    H is half the sum of its stars, and a star is a sum of XY, Heisenberg and ZZ stars of equal
    weights. With k leaves their spectra lie in +-(k + 1), in -(k + 2)..k and in +-k.
    """
    sizes, shared = np.abs(couplings), min(abs(xy), abs(zz))
    both = max(abs(xy), abs(zz)) * sizes.sum(axis=2) + (abs(xy) - shared) * sizes.max(axis=2)
    low, high = (
        (both / 2 + shared * (sign * np.sign(zz) * couplings).max(axis=2)).sum(axis=1)
        for sign in (1, -1)
    )
    return (high - low) / 2, np.maximum((high + low) / 2, 1e-30)


def series(phases: Array, tolerance: float) -> Array:
    """(len(phases), terms) complex coefficients of T_k: real for even k, imaginary for odd.

    They are 2 (-i)^k J_k(phase). By Kapteyn's bound on J_k, those left out sum to at most
    ``tolerance``, which so bounds the error of a unit state.
    """
    largest = max(float(np.abs(phases).max()), 1e-30)
    orders = int(largest) + np.arange(1, int(16 * largest ** (1 / 3)) + 30)
    root = np.sqrt(1 - (largest / orders) ** 2)
    bounds = 2 * np.exp(orders * (root + np.log(largest / orders / (1 + root))))
    terms = max(2, int(orders[np.count_nonzero(bounds[::-1].cumsum() > tolerance)]))
    points = 1 << (2 * terms).bit_length()
    samples = np.exp(-1j * phases[:, None] * np.cos(np.arange(points) * (2 * np.pi / points)))
    coefficients = np.fft.fft(samples)[:, :terms] * (2 / points)
    coefficients[:, 0] /= 2
    coefficients[:, ::2].imag = coefficients[:, 1::2].real = 0
    return coefficients
