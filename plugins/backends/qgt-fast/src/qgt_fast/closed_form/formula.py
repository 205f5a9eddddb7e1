"""The parts of the formula that both kernels share. A complex vector is (real, imaginary).

``slopes`` is None where only values are wanted, and numba then compiles no derivatives.
"""

from typing import Any

from qgt_core import Array
from qgt_fast.native.simd import Vec, dual, helper, lanes, load, times


@helper
def phase(slopes: Any, cos: Vec, sin: Vec, w: Vec) -> tuple[Vec, Vec]:
    """cos and sin of 2tw, with their derivatives by 2t."""
    return dual(slopes, cos, 0, -(w * sin)), dual(slopes, sin, 0, w * cos)


@helper
def with_node(products: Any, z: Vec, to_i: Any, to_j: Any) -> Any:
    """The products of f(w_ik + w_jk), f(w_ik - w_jk), f(w_ik) and f(w_jk), after one more k."""
    plus, minus, left, right = products
    ci, si = to_i
    cj, sj = to_j
    zi, zj = z * si, z * sj
    cc, ss, sc, cs = ci * cj, si * sj, zi * cj, ci * zj
    return (
        times(plus, (cc - ss, sc + cs)),
        times(minus, (cc + ss, sc - cs)),
        times(left, (ci, zi)),
        times(right, (cj, zj)),
    )


@helper
def _turn(block: Any, c: Vec, s: Vec) -> Any:
    """(R block)^T, for the mixer's rotation R about x. Twice gives R block R^T."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = block
    return (
        *(xx, c * yx - s * zx, s * yx + c * zx),
        *(xy, c * yy - s * zy, s * yy + c * zy),
        *(xz, c * yz - s * zz, s * yz + c * zz),
    )


@helper
def correlators(products: Any, between: Any, mixers: Any) -> Any:
    """The nine correlators, from the products and the :func:`phase` of the pair's own edge.

    ``mixers`` holds cos and sin of 2 theta_0, then of 2 theta_1.
    """
    plus, minus, left, right = products
    z, sine, cos_last, sin_last = mixers
    direct, half = (sine * z * between[0], sine * between[1]), sine * sine * 0.5
    left, right = times(left, direct), times(right, direct)
    block = (
        *(half * (minus[0] - plus[0]), -half * (minus[1] + plus[1]), left[1]),
        *(half * (minus[1] - plus[1]), half * (minus[0] + plus[0]), -left[0]),
        *(right[1], -right[0], z * z),
    )
    return _turn(_turn(block, cos_last, sin_last), cos_last, sin_last)


@helper
def weighted_sums(block: Any, weights: Array) -> tuple[Vec, Vec]:
    """sum(weights * block) as a dual number, and its derivative by 2 theta_1."""
    width = lanes(weights)
    weighted = block[0] * load(weights, 0)
    for k in range(1, 9):
        weighted += block[k] * load(weights, k * width)
    turned = block[0] * 0
    for k in range(3):
        turned += block[3 + k] * load(weights, (6 + k) * width)
        turned -= block[6 + k] * load(weights, (3 + k) * width)
        turned += block[3 * k + 1] * load(weights, (3 * k + 2) * width)
        turned -= block[3 * k + 2] * load(weights, (3 * k + 1) * width)
    return weighted, turned
