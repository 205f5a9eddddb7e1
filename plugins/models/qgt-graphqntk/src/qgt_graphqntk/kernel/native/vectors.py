"""A vector of WIDTH doubles that numba keeps in registers, on any processor.

numba vectorises loops over memory, but cannot hold a running sum of rows in registers or
transpose with shuffles. Addresses are flat offsets into C-contiguous arrays and are not checked.
numba's cache does not notice edits to this file: delete ``__pycache__`` after one.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WIDTH = 32
SQUARE = 8
"""The side of the block that :func:`transpose_square` moves."""

# numba's annotations count the typing context as an argument.
intrinsic: Any = extending.intrinsic


_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(picks))(picks))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, width: int) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return builder.bitcast(start, ir.VectorType(ir.DoubleType(), width).as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], WIDTH), align=8)

    return _vector(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], WIDTH), align=8)

    return types.void(array, types.intp, value), build


@intrinsic
def transpose_square(
    _: Any, source: Any, source_offset: Any, target: Any, target_offset: Any
) -> Any:
    """Copy a SQUARE x SQUARE block, transposed, between arrays whose rows hold WIDTH values."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(kind: Any, array: Any, offset: Any, k: int) -> Any:
            start = builder.add(offset, offset.type(k * WIDTH))
            return _address(context, builder, kind, array, start, SQUARE)

        rows = [builder.load(row(source, args[0], args[1], k), align=8) for k in range(SQUARE)]
        for bit in (1, 2, 4):  # Exchange this bit of the row number with that of the column.
            low = [SQUARE + (k ^ bit) if k & bit else k for k in range(SQUARE)]
            picks = {0: low, bit: [k + bit for k in low]}
            rows = [
                _shuffle(builder, rows[k & ~bit], rows[k | bit], picks[k & bit])
                for k in range(SQUARE)
            ]
        for k, values in enumerate(rows):
            builder.store(values, row(target, args[2], args[3], k), align=8)

    return types.void(source, types.intp, target, types.intp), build


def _elementwise(emit: Callable[..., Any]) -> Any:
    """An intrinsic of two arguments, each a vector or a number that fills one."""

    @intrinsic
    def function(_: Any, x: Any, y: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *(_spread(builder, value) for value in args))

        return _vector(*(kind if kind == _vector else types.float64 for kind in (x, y))), build

    return function


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, args)


def _arithmetic(symbol: Any, instruction: str) -> None:
    function = _elementwise(lambda b, x, y: getattr(b, instruction)(x, y, flags=["contract"]))
    overload(symbol)(lambda x, y: (lambda x, y: function(x, y)) if _vector in (x, y) else None)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")

minimum = _elementwise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
copysign = _elementwise(lambda b, x, y: _call(b, "copysign", x, y))
root_of_product = _elementwise(lambda b, x, y: _call(b, "sqrt", b.fmul(x, y)))


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """A vector of equal values."""
    return _vector(types.float64), lambda context, builder, _, args: _spread(builder, args[0])


def polynomial(coefficients: Sequence[float]) -> Any:
    """An intrinsic for c0 + c1 x + ..., with even and odd powers as two independent chains."""

    def emit(builder: Any, x: Any) -> Any:
        square, chains = builder.fmul(x, x), []
        for part in (coefficients[1::2], coefficients[0::2]):
            value, *rest = (_VECTOR([float(c)] * WIDTH) for c in reversed(part))
            for constant in rest:
                value = _call(builder, "fmuladd", value, square, constant)
            chains.append(value)
        return _call(builder, "fmuladd", chains[0], x, chains[1])

    @intrinsic
    def function(_: Any, x: Any) -> Any:
        return _vector(_vector), lambda context, builder, _, args: emit(builder, args[0])

    return function
