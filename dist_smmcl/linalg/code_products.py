"""Dot products of 8-bit codes, by the processor's instructions for them. The sums are the same on every processor.

`code_matmul` is the general product. In the kernel under it, a query's codes are any int8. A point's are in [0, 127],
which is a valid byte with or without a sign, and keeps AVX2's 16-bit sums from saturating. Codes are handled four at a
time, as one int32.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils

from dist_smmcl.linalg.simd import aligned, intrinsic

GROUP, PANEL = 6, 64
"""The queries and the points of one call. Their sums fill 24 of AVX-512's 32 registers."""
OFFSET = 64
"""Added to a point's signed codes."""

_I8, _I16, _I32 = map(ir.IntType, (8, 16, 32))


def code_matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right` of two int8 matrices, exactly, as int32.

    It takes half as long if all of `right` is in [−64, 63].
    """
    if left.dtype != np.int8 or right.dtype != np.int8 or left.shape[1] != len(right):
        raise ValueError(f"cannot multiply {left.dtype}{left.shape} by {right.dtype}{right.shape} as 8-bit codes")
    if right.min(initial=0) < -OFFSET or right.max(initial=0) >= OFFSET:
        return 2 * code_matmul(left, right >> 1) + code_matmul(left, right & 1)
    columns = np.zeros((right.shape[1] + -right.shape[1] % PANEL, len(right) + -len(right) % 4), np.int8)
    columns[: right.shape[1], : len(right)] = right.T + OFFSET
    some, out = np.zeros((8 * GROUP, columns.shape[1]), np.int8), np.empty((len(left), right.shape[1]), np.int32)
    if not columns.size:
        return np.zeros_like(out)
    _multiply(np.ascontiguousarray(left), some, some.view(np.int32), as_panels(columns), out)
    return out


def as_panels(codes: np.ndarray) -> np.ndarray:
    """Lay out the int8 codes of points for `code_products`. Rows come in multiples of PANEL, and columns of 4."""
    panels = aligned((len(codes) // PANEL, codes.shape[1] // 4, PANEL), np.int32)
    panels[:] = codes.view(np.int32).reshape(len(panels), PANEL, -1).transpose(0, 2, 1)
    return panels


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _vnni(builder: ir.IRBuilder, sums: ir.Value, points: ir.Value, query: ir.Value) -> ir.Value:
    return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, points, query)


def _avx2(builder: ir.IRBuilder, sums: ir.Value, points: ir.Value, query: ir.Value) -> ir.Value:
    pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_I16, 16), points, query)
    return builder.add(sums, _call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, pairs.type([1] * 16)))


def _avx512(builder: ir.IRBuilder, sums: ir.Value, points: ir.Value, query: ir.Value) -> ir.Value:
    pairs = _call(builder, "llvm.x86.avx512.pmaddubs.w.512", ir.VectorType(_I16, 32), points, query)
    return builder.add(sums, _call(builder, "llvm.x86.avx512.pmaddw.d.512", sums.type, pairs, pairs.type([1] * 32)))


def _arm(builder: ir.IRBuilder, sums: ir.Value, points: ir.Value, query: ir.Value) -> ir.Value:
    return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, points, query)


def _portable(builder: ir.IRBuilder, sums: ir.Value, points: ir.Value, query: ir.Value) -> ir.Value:
    def added_in_pairs(values: ir.Value) -> ir.Value:
        count = values.type.count
        halves = (ir.VectorType(_I32, count // 2)(list(range(first, count, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(values, values, half) for half in halves))

    products = builder.mul(*(builder.sext(codes, ir.VectorType(_I16, 16)) for codes in (points, query)))
    return builder.add(sums, added_in_pairs(builder.sext(added_in_pairs(products), ir.VectorType(_I32, 8))))


class Instructions(NamedTuple):
    add_products: Callable[[ir.IRBuilder, ir.Value, ir.Value, ir.Value], ir.Value]
    """Adds to each lane of the sums the four products of that lane's bytes."""
    lanes: int
    """Sums in a register."""
    registers: int
    """Of sums for each query: as many as leave room for the operands."""


BY_FEATURE = {
    "+avx512vnni": Instructions(_vnni, 16, 4),
    "+avxvnni": Instructions(_vnni, 8, 2),
    "+avx512bw": Instructions(_avx512, 16, 4),
    "+avx2": Instructions(_avx2, 8, 2),
    "+dotprod": Instructions(_arm, 4, 4),
}
"""By LLVM's name for what the processor must have, fastest first."""
PORTABLE = Instructions(_portable, 4, 2)


def emit_products(
    builder: ir.IRBuilder, using: Instructions, queries: ir.Value, panel: ir.Value, words: ir.Value, out: ir.Value
) -> None:
    """Write the loops of `code_products`, over pointers to int32."""
    vector, codes = ir.VectorType(_I32, using.lanes), ir.VectorType(_I8, 4 * using.lanes)
    index, step = words.type, using.lanes * using.registers
    sums = {each: cgutils.alloca_once(builder, vector) for each in product(range(GROUP), range(using.registers))}

    def at(base: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
        return builder.bitcast(builder.gep(base, [index(offset)]), kind.as_pointer())

    with cgutils.for_range_slice(builder, index(0), index(PANEL), index(step)) as (first, _):
        for slot in sums.values():
            builder.store(vector(None), slot)
        with cgutils.for_range(builder, words) as loop:
            row = builder.gep(panel, [builder.add(builder.mul(loop.index, index(PANEL)), first)])
            points = [builder.load(at(row, part * using.lanes, codes), align=1) for part in range(using.registers)]
            for query in range(GROUP):
                word = builder.load(builder.gep(queries, [builder.add(builder.mul(words, index(query)), loop.index)]))
                one = builder.insert_element(vector(ir.Undefined), word, _I32(0))
                everywhere = builder.bitcast(builder.shuffle_vector(one, one, vector(None)), codes)
                for part, theirs in enumerate(points):
                    slot = sums[query, part]
                    builder.store(using.add_products(builder, builder.load(slot), theirs, everywhere), slot)
        for (query, part), slot in sums.items():
            place = at(builder.gep(out, [first]), query * PANEL + part * using.lanes, vector)
            builder.store(builder.load(slot), place, align=1)


@intrinsic
def code_products(_: Any, queries: Any, first: Any, panels: Any, panel: Any, out: Any) -> Any:
    """Write to `out` (GROUP, PANEL) the products of `queries[first : first + GROUP]` with `panels[panel]`, unchecked.

    `queries` is (rows, words) and `panels` is (panels, words, PANEL). All are C-contiguous int32.
    """

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        features = context.codegen().magic_tuple()[2].split(",")
        using = next((each for feature, each in BY_FEATURE.items() if feature in features), PORTABLE)
        left, right, sums = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2, 4))
        words = builder.extract_value(left.shape, 1)
        rows = builder.gep(left.data, [builder.mul(args[1], words)])
        columns = builder.gep(right.data, [builder.mul(builder.mul(args[3], words), words.type(PANEL))])
        emit_products(builder, using, rows, columns, words, sums.data)

    fits = all(array.layout == "C" and array.dtype == types.int32 for array in (queries, panels, out))
    return (types.void(queries, types.intp, panels, types.intp, out), build) if fits else None


@njit(nogil=True, cache=True)
def _multiply(left: np.ndarray, some: np.ndarray, words: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """`some` is room for a few rows of `left`, padded with zeros, and `words` is the same memory as int32."""
    products, sums = np.empty((GROUP, PANEL), np.int32), np.empty(len(some), np.int32)
    for start in range(0, len(left), len(some)):
        rows = min(len(some), len(left) - start)
        for i in range(rows):
            row, added = left[start + i], np.int32(0)
            for d in range(len(row)):
                some[i, d], added = row[d], np.int32(added + row[d])
            sums[i] = OFFSET * added
        for panel in range(len(panels)):
            for first in range(0, rows, GROUP):
                code_products(words, first, panels, panel, products)
                for i in range(min(GROUP, rows - first)):
                    part = out[start + first + i, panel * PANEL : (panel + 1) * PANEL]
                    for j in range(len(part)):
                        part[j] = products[i, j] - sums[first + i]
