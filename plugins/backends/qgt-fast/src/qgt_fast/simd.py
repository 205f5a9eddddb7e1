"""Explicit SIMD for numba: 64-byte vectors as values, with the usual arithmetic.

LLVM's auto-vectoriser gives up on butterflies and register-tiled products, so the kernels name
their vectors. LLVM maps each to one AVX-512 register, two AVX2 or four NEON registers.

A scalar operand is broadcast and converted to the vector's precision. A *dual* vector carries
two partial derivatives through the same arithmetic, so one formula gives value and gradient.
Arrays are addressed by flat element offset, without bounds checks.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qgt_core import Array

VECTOR_BYTES = 64
_FLAGS = ("contract", "nsz")
_INT = ir.IntType(32)

Vec = Any
"""How kernels annotate a vector."""

kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=set(_FLAGS))
"""Decorates a function that Python calls."""

helper: Any = numba.njit(
    error_model="numpy",
    fastmath=set(_FLAGS),
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)
"""Decorates a function that only kernels call. It is inlined, and may not allocate."""


def aligned_empty(size: int, dtype: Any) -> Array:
    """A flat array that starts on a vector boundary."""
    itemsize = np.dtype(dtype).itemsize
    raw = np.empty(size + VECTOR_BYTES // itemsize, dtype)
    start = -raw.ctypes.data % VECTOR_BYTES // itemsize
    return raw[start : start + size]


class VectorType(types.Type):
    """``parts`` is 1, or 3 for a value and two partial derivatives."""

    def __init__(self, dtype: Any, parts: int = 1) -> None:
        self.dtype, self.parts = dtype, parts
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        self.element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(self.element, self.lanes)
        super().__init__(f"Vector({dtype}, {parts})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.llvm, kind.parts))


def _pack(builder: Any, *parts: Any) -> Any:
    return cgutils.pack_array(builder, parts)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _INT(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _parts(context: Any, builder: Any, value: Any, kind: Any, like: VectorType) -> list[Any]:
    if isinstance(kind, VectorType):
        return cgutils.unpack_tuple(builder, value, kind.parts)
    return [_broadcast(builder, context.cast(builder, value, kind, like.dtype), like.lanes)]


def _widest(*kinds: Any) -> VectorType | None:
    vectors = [kind for kind in kinds if isinstance(kind, VectorType)]
    return max(vectors, key=lambda kind: kind.parts, default=None)


def _add(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    shared = [builder.fadd(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=False)]
    return shared + a[len(shared) :] + b[len(shared) :]


def _negate(builder: Any, a: list[Any]) -> list[Any]:
    return [builder.fneg(x, flags=_FLAGS) for x in a]


def _subtract(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return _add(builder, a, _negate(builder, b))


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    left = [builder.fmul(x, b[0], flags=_FLAGS) for x in a]
    return left[:1] + _add(builder, left[1:], [builder.fmul(a[0], y, flags=_FLAGS) for y in b[1:]])


def _define(symbol: Any, emit: Callable[..., list[Any]], arity: int) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        operands = [_parts(context, builder, v, kind, signature.return_type) for v, kind in pairs]
        return _pack(builder, *emit(builder, *operands))

    typer = (lambda a: _widest(a)) if arity == 1 else (lambda a, b: _widest(a, b))
    type_callable(symbol)(lambda context: typer)
    lower_builtin(symbol, *[VectorType] * arity)(lower)
    if arity == 2:
        lower_builtin(symbol, VectorType, types.Number)(lower)
        lower_builtin(symbol, types.Number, VectorType)(lower)


_define(operator.neg, _negate, 1)
for _symbol in (operator.add, operator.iadd):
    _define(_symbol, _add, 2)
for _symbol in (operator.sub, operator.isub):
    _define(_symbol, _subtract, 2)
for _symbol in (operator.mul, operator.imul):
    _define(_symbol, _multiply, 2)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    vector = VectorType(signature.args[0].dtype).llvm
    return builder.bitcast(builder.gep(data, [offset], inbounds=True), vector.as_pointer())


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of the array's numbers fill a vector: a compile-time constant."""
    count = VectorType(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at ``offset``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _pack(builder, builder.load(_address(context, builder, signature, values), align=4))

    return VectorType(array.dtype)(array, offset), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector, or a dual vector's value, at ``offset``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(builder.extract_value(values[2], 0), address, align=4)

    return types.void(array, offset, vector), emit


@intrinsic
def splat(typing: Any, like: Any, scalar: Any) -> Any:
    """``scalar`` in every lane, in the precision of the array or vector ``like``."""
    kind = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _pack(builder, *_parts(context, builder, values[1], signature.args[1], kind))

    return kind(like, scalar), emit


@intrinsic
def dual(typing: Any, wanted: Any, value: Any, first: Any, second: Any) -> Any:
    """``value`` with two partial derivatives, or as it is if ``wanted`` is None."""
    kind = VectorType(value.dtype, 1 if wanted is types.none else 3)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = list(zip(values, signature.args, strict=True))[1 : 1 + kind.parts]
        return _pack(builder, *(_parts(context, builder, v, t, kind)[0] for v, t in pairs))

    return kind(wanted, value, first, second), emit


@intrinsic
def replace_lane(typing: Any, vector: Any, lane: Any, scalar: Any) -> Any:
    """The vector with ``scalar`` in one lane; unchanged if there is no such lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = _broadcast(builder, builder.trunc(values[1], _INT), vector.lanes)
        mask = builder.icmp_signed("==", chosen, chosen.type(list(range(vector.lanes))))
        (new,) = _parts(context, builder, values[2], signature.args[2], vector)
        return _pack(builder, builder.select(mask, new, builder.extract_value(values[0], 0)))

    return vector(vector, types.intp, scalar), emit


@intrinsic(prefer_literal=True)
def flip(typing: Any, vector: Any, mask: Any) -> Any:
    """Lane k takes the value of lane k XOR ``mask``, a literal. Bits beyond the lanes are moot."""
    if not isinstance(mask, types.IntegerLiteral):
        return None
    order = [(lane ^ mask.literal_value) % vector.lanes for lane in range(vector.lanes)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.extract_value(values[0], 0)
        return _pack(builder, _shuffle(builder, value, value, order))

    return vector(vector, mask), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum over lanes as a float64; for a dual vector, three sums."""

    def fold(builder: Any, value: Any, half: int) -> Any:
        order = [lane ^ half for lane in range(vector.lanes)]
        return builder.fadd(value, _shuffle(builder, value, value, order))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = [vector.lanes >> k for k in range(1, vector.lanes.bit_length())]
        sums = []
        for part in cgutils.unpack_tuple(builder, values[0], vector.parts):
            folded = reduce(lambda value, half: fold(builder, value, half), halves, part)
            first = builder.extract_element(folded, _INT(0))
            sums.append(context.cast(builder, first, vector.dtype, types.float64))
        return sums[0] if vector.parts == 1 else _pack(builder, *sums)

    result = types.float64 if vector.parts == 1 else types.UniTuple(types.float64, vector.parts)
    return result(vector), emit


@helper
def times(a: tuple[Vec, Vec], b: tuple[Vec, Vec]) -> tuple[Vec, Vec]:
    """The product of two complex vectors, each given as (real, imaginary)."""
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
