"""Explicit SIMD for numba: 64-byte vectors as values, with the usual arithmetic.

LLVM's auto-vectoriser gives up on butterflies and register-tiled products, so the kernels name
their vectors. LLVM maps each to one AVX-512 register, two AVX2 or four NEON registers.

A scalar operand is broadcast and converted to the vector's precision. A *dual* vector carries
two partial derivatives through the same arithmetic, so one formula gives value and gradient.
A *wide* vector is four vectors side by side: a loop unrolled four times, written once.
Arrays are addressed by flat element offset, without bounds checks.

numba's cache watches only a kernel's own file: after changing this one, delete ``__pycache__``.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from qgt_core import Array
from qgt_core.runs.compiling import compiled

VECTOR_BYTES = 64
LANES = VECTOR_BYTES // 8
"""The numbers in a vector of double precision."""
WIDE = 4
_FLAGS = ("contract", "nsz")
_INT = ir.IntType(32)
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(11)))

Vec = Any
"""How kernels annotate a vector."""

intrinsic: Any = numba.extending.intrinsic

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": set(_FLAGS),
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True}

kernel: Any = compiled(nogil=True, **_OPTIONS)
"""Decorates a function that Python calls. It may not allocate."""

helper: Any = register_jitable(forceinline=True, **_INNER, **_OPTIONS)
"""Decorates a function that only kernels call. It is inlined, and may not allocate."""

subroutine: Any = register_jitable(**_INNER, **_OPTIONS)
"""The same, but not inlined, which compiles sooner where it is called in many places."""


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """An array that starts on a vector boundary."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + VECTOR_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % VECTOR_BYTES)


class VectorType(types.Type):
    """``parts`` is 1, or 3 for a value and two partial derivatives."""

    def __init__(self, dtype: Any, parts: int = 1, width: int = 1) -> None:
        self.dtype, self.parts, self.width = dtype, parts, width
        self.lanes = 8 * VECTOR_BYTES * width // dtype.bitwidth
        self.element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(self.element, self.lanes)
        super().__init__(f"Vector({dtype}, {parts}, {width})")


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


def _like(kind: Any) -> VectorType:
    return VectorType(kind.dtype, 1, getattr(kind, "width", 1))


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: VectorType) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset], inbounds=True), kind.llvm.as_pointer())


@intrinsic
def lanes(typing: Any, like: Any) -> Any:
    """How many numbers fill this vector, or a vector from this array: a compile-time constant."""
    count = _like(like).lanes
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


def _loader(width: int) -> Any:
    def load(typing: Any, array: Any, offset: Any) -> Any:
        kind = VectorType(array.dtype, 1, width)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, signature, values, kind)
            return _pack(builder, builder.load(address, align=4))

        return kind(array, offset), emit

    return intrinsic(load)


load, load_wide = _loader(1), _loader(WIDE)
"""``load(array, offset)`` is the vector that starts there."""


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector, or a dual vector's value, at ``offset``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector)
        builder.store(builder.extract_value(values[2], 0), address, align=4)

    return types.void(array, offset, vector), emit


@intrinsic
def store_whole(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector, followed by its derivatives if it is dual."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector)
        for k, part in enumerate(cgutils.unpack_tuple(builder, values[2], vector.parts)):
            builder.store(part, builder.gep(address, [_INT(k)]), align=4)

    return types.void(array, offset, vector), emit


@intrinsic
def load_like(typing: Any, like: Any, array: Any, offset: Any) -> Any:
    """Read what :func:`store_whole` wrote of a vector of the same kind as ``like``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, like(array, offset), values[1:], like)
        places = (builder.gep(address, [_INT(k)]) for k in range(like.parts))
        return _pack(builder, *(builder.load(place, align=4) for place in places))

    return like(like, array, offset), emit


@intrinsic
def splat(typing: Any, like: Any, scalar: Any) -> Any:
    """``scalar`` in every lane, in the precision and width of the array or vector ``like``."""
    kind = _like(like)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _pack(builder, *_parts(context, builder, values[1], signature.args[1], kind))

    return kind(like, scalar), emit


@intrinsic(prefer_literal=True)
def local(typing: Any, like: Any, size: Any) -> Any:
    """An uninitialised array on the stack, of the element type of the array or number ``like``."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(types.unliteral(getattr(like, "dtype", like)), 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        data = cgutils.alloca_once(builder, element, size=size.literal_value)
        data.align = VECTOR_BYTES
        step = context.get_constant(types.intp, context.get_abi_sizeof(element))
        array = context.make_array(kind)(context, builder)
        layout = {"shape": [values[1]], "strides": [step], "itemsize": step}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(like, size), emit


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


def _by_lane_bit(builder: Any, bit: Any, count: int, make: Callable[[int], Any], other: Any) -> Any:
    """``make(1 << bit)`` if that is below ``count``, else ``other``: shuffles must be constants."""
    start, end = builder.block, builder.append_basic_block()
    switch = builder.switch(bit, end)
    builder.position_at_end(end)
    result = builder.phi(other.type)
    result.add_incoming(other, start)
    for case in range(count.bit_length() - 1):
        block = builder.append_basic_block()
        switch.add_case(case, block)
        with builder.goto_block(block):
            result.add_incoming(make(1 << case), block)
            builder.branch(end)
    return result


@intrinsic
def flip(typing: Any, vector: Any, bit: Any) -> Any:
    """Each lane takes the value of the lane whose number differs in ``bit``, if there is one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, count = builder.extract_value(values[0], 0), vector.lanes

        def make(mask: int) -> Any:
            return _shuffle(builder, value, value, [lane ^ mask for lane in range(count)])

        return _pack(builder, _by_lane_bit(builder, values[1], count, make, value))

    return vector(vector, types.intp), emit


@intrinsic
def unzip(typing: Any, first: Any, second: Any, bit: Any) -> Any:
    """The lanes of two vectors whose number has ``bit`` clear, and those that have it set.

    In each result that bit tells which vector a lane came from. A bit beyond the lanes is moot.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (builder.extract_value(value, 0) for value in values[:2])
        count = first.lanes

        def make(mask: int) -> Any:
            clear = [lane ^ (mask | count) if lane & mask else lane for lane in range(count)]
            halves = (_shuffle(builder, a, b, [k | side for k in clear]) for side in (0, mask))
            return _pack(builder, *(_pack(builder, half) for half in halves))

        return _by_lane_bit(builder, values[2], count, make, _pack(builder, *values[:2]))

    return types.UniTuple(first, 2)(first, second, types.intp), emit


@intrinsic
def spin(typing: Any, like: Any, start: Any, bit: Any) -> Any:
    """+1 in lane k where ``bit`` of start + k is clear, else -1. ``start`` begins a vector."""
    kind = _like(like)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.shl(values[2].type(1), values[2])
        own = builder.icmp_unsigned("!=", builder.and_(values[1], mask), mask.type(0))
        masks = _broadcast(builder, builder.trunc(mask, _INT), kind.lanes)
        bits = builder.and_(masks, masks.type(list(range(kind.lanes))))
        down = builder.icmp_unsigned("!=", bits, bits.type(None))
        sign = builder.select(own, kind.element(-1), kind.element(1))
        up = _broadcast(builder, sign, kind.lanes)
        return _pack(builder, builder.select(down, builder.fneg(up), up))

    return kind(like, types.intp, types.intp), emit


@intrinsic
def _nearest(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.rint.v{vector.lanes}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(vector.llvm, [vector.llvm])
        rint = cgutils.get_or_insert_function(builder.module, kind, name)
        return _pack(builder, builder.call(rint, [builder.extract_value(values[0], 0)]))

    return vector(vector), emit


@intrinsic
def ones(typing: Any, number: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest(typing: Any, number: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), emit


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


@helper
def cos_sin(turns: Vec) -> tuple[Vec, Vec]:
    """cos and sin of 2 pi turns, from series for the half angle: libm's do not vectorise."""
    half = np.pi * (turns - _nearest(turns))
    sine = cosine = splat(turns, 0)
    for k in range(0 if lanes(turns) == VECTOR_BYTES // 8 else 4, len(_SINE)):
        sine = sine * (half * half) + _SINE[k]
        cosine = cosine * (half * half) + _COSINE[k]
    sine *= half
    return (cosine - sine) * (cosine + sine), 2 * sine * cosine


@helper
def share(tasks: int, worker: int, workers: int) -> range:
    """The run of tasks that falls to one worker."""
    return range(tasks * worker // workers, tasks * (worker + 1) // workers)
