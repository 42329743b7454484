"""A Numba type for 16 adjacent numbers that stay in vector registers.

Numba vectorises long loops but keeps a short accumulator in memory, which makes a sparse-times-dense product
several times slower. LLVM maps this type to whatever vector width the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as typed_intrinsic
from numba.extending import models, overload, register_jitable, register_model

SIMD_WIDTH = 16
CACHE_LINE = 64
intrinsic: Callable[[Callable], Any] = (
    typed_intrinsic  # Numba's annotation forgets that callers omit the first argument
)


@register_jitable
def aligned(size: int | np.intp, dtype: Any) -> np.ndarray:
    """Return zeros that start a cache line. A vector that straddles two takes twice as long to load."""
    raw = np.zeros(size + CACHE_LINE, dtype)
    start = (CACHE_LINE - np.intp(raw.ctypes.data) % CACHE_LINE) // raw.itemsize
    return raw[start : start + size]


class _Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), SIMD_WIDTH))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    array = signature.args[0]
    start = context.cast(builder, args[1], signature.args[1], types.intp)
    first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [start])
    return builder.bitcast(first, context.get_value_type(_Vector(array.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return `array.flat[start : start + SIMD_WIDTH]` of a C-contiguous array, unchecked."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, args), align=1)

    return (_Vector(array.dtype)(array, start), build) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Write `value` to `array.flat[start : start + SIMD_WIDTH]` of a C-contiguous array, unchecked."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return (types.void(array, start, _Vector(array.dtype)), build) if array.layout == "C" else None


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Begin to bring into the cache what `load` will read. An address outside the array does no harm."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        to_read, every_level, as_data = map(cgutils.int32_t, (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, every_level, as_data])

    return types.void(array, start), build


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Return `number` in every lane."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        empty = context.get_value_type(signature.return_type)(ir.Undefined)
        first = builder.insert_element(empty, args[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, SIMD_WIDTH)([0] * SIMD_WIDTH))

    return _Vector(number)(number), build


@intrinsic
def widen(_: Any, value: Any) -> Any:
    """Return `value` as float64."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        wide = context.get_value_type(signature.return_type)
        return args[0] if args[0].type == wide else builder.fpext(args[0], wide)

    return _Vector(types.float64)(value), build


@intrinsic
def below(_: Any, value: Any, limit: Any) -> Any:
    """Return an integer whose bit i is set where lane i of `value` is less than that of `limit`."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(SIMD_WIDTH)), ir.IntType(64))

    return types.int64(value, value), build


@intrinsic
def set_bits(_: Any, word: Any) -> Any:
    """Return how many bits of an integer are set."""
    return types.int64(word), lambda _, builder, __, args: builder.zext(builder.ctpop(args[0]), ir.IntType(64))


@intrinsic
def any_equal(_: Any, left: Any, right: Any) -> Any:
    """Return whether two vectors of integers agree in some lane."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        lanes = builder.bitcast(builder.icmp_signed("==", *args), ir.IntType(SIMD_WIDTH))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(left, left), build


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, left), build


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return left(left, left), build


@intrinsic
def where_below(_: Any, value: Any, limit: Any, chosen: Any, otherwise: Any) -> Any:
    """Return the lanes of `chosen` where `value` is less than `limit`, and elsewhere those of `otherwise`."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return chosen(value, value, chosen, chosen), build


@intrinsic
def rounded(_: Any, value: Any) -> Any:
    """Return the nearest whole numbers."""
    return value(value), lambda _, builder, __, args: _by_name(builder, "rint", args[0])


@intrinsic
def store_bytes(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Write whole numbers to a C-contiguous array of int8, as `store` does."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        whole = builder.fptosi(args[2], ir.VectorType(cgutils.int32_t, SIMD_WIDTH))
        narrow = builder.trunc(whole, ir.VectorType(cgutils.int8_t, SIMD_WIDTH))
        builder.store(narrow, _address(context, builder, signature, args), align=1)

    return (types.void(array, start, value), build) if array.layout == "C" and array.dtype == types.int8 else None


@intrinsic
def as_real(_: Any, integers: Any, like: Any) -> Any:
    """Return `integers` as numbers of the type of `like`."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.sitofp(args[0], args[1].type)

    return like(integers, like), build


def _folded(builder: ir.IRBuilder, value: ir.Value, combine: Callable, lanes: int = 1) -> ir.Value:
    while (half := value.type.count // 2) >= lanes:
        parts = (ir.VectorType(cgutils.int32_t, half)(list(range(first, first + half))) for first in (0, half))
        value = combine(*(builder.shuffle_vector(value, value, part) for part in parts))
    return value if lanes > 1 else builder.extract_element(value, cgutils.int32_t(0))


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes, taken in one order on every processor."""
    return value.dtype(value), lambda _, builder, __, args: _folded(builder, args[0], builder.fadd)


@intrinsic
def half_totals(_: Any, value: Any) -> Any:
    """Return the sum of the first two of every four lanes, and that of the last two."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        four = _folded(builder, args[0], builder.fadd, lanes=4)
        a, b, c, d = (builder.extract_element(four, cgutils.int32_t(lane)) for lane in range(4))
        return context.make_tuple(builder, signature.return_type, [builder.fadd(a, b), builder.fadd(c, d)])

    return types.UniTuple(value.dtype, 2)(value), build


@intrinsic
def largest(_: Any, value: Any) -> Any:
    """Return the largest lane."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return _folded(builder, args[0], lambda *pair: builder.select(builder.fcmp_ordered(">", *pair), *pair))

    return value.dtype(value), build


def _by_name(builder: ir.IRBuilder, function: str, value: ir.Value) -> ir.Value:
    name = f"llvm.{function}.v{SIMD_WIDTH}{value.type.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name), [value]
    )


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return value(value), lambda _, builder, __, args: _by_name(builder, "sqrt", args[0])


def _arithmetic(operation: Callable, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=["contract"])

    # Numba requires the signatures of an overload and its implementation to match, annotations included.
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Vector) and a == b else None)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
