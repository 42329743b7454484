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
from numba import types
from numba.core import cgutils

from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.simd import aligned, intrinsic

GROUP, PANEL = 6, 64
"""The queries and the points of one call. Their sums fill 24 of AVX-512's 32 registers."""
OFFSET = 64
"""Added to a point's signed codes."""
SHORT_NORM = 181
"""Its square fits 16 bits."""

_I8, _I16, _I32 = map(ir.IntType, (8, 16, 32))


def code_matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right` of two int8 matrices, exactly, as int32. All of `right` is in [−64, 63]."""
    if left.dtype != np.int8 or right.dtype != np.int8 or left.shape[1] != len(right):
        raise ValueError(f"cannot multiply {left.dtype}{left.shape} by {right.dtype}{right.shape} as 8-bit codes")
    if right.min(initial=0) < -OFFSET or right.max(initial=0) >= OFFSET:
        raise ValueError("the codes on the right must fit 7 bits")
    columns = np.zeros((right.shape[1] + -right.shape[1] % PANEL, len(right) + -len(right) % 4), np.int8)
    columns[: right.shape[1], : len(right)] = right.T + OFFSET
    some, out = np.zeros((8 * GROUP, columns.shape[1]), np.int8), np.empty((len(left), right.shape[1]), np.int32)
    if not columns.size:
        return np.zeros_like(out)
    _multiply(np.ascontiguousarray(left), some, some.view(np.int32), as_panels(columns), out)
    return out


@compiled()
def as_panels(codes: np.ndarray) -> np.ndarray:
    """Lay out the int8 codes of points for `code_products`. Rows come in multiples of PANEL, and columns of 4."""
    words = codes.view(np.int32)
    panels = aligned(words.size, np.int32).reshape(len(words) // PANEL, words.shape[1], PANEL)
    for point in range(len(words)):
        for word in range(words.shape[1]):
            panels[point // PANEL, word, point % PANEL] = words[point, word]
    return panels


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _vnni(builder: ir.IRBuilder, sums: ir.Value, points: ir.Value, query: ir.Value) -> ir.Value:
    return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, points, query)


def _pair_sums(builder: ir.IRBuilder, points: ir.Value, query: ir.Value) -> ir.Value:
    name = "avx2.pmadd.ub.sw" if points.type.count == 32 else "avx512.pmaddubs.w.512"
    return _call(builder, f"llvm.x86.{name}", ir.VectorType(_I16, points.type.count // 2), points, query)


def _widened(builder: ir.IRBuilder, pairs: ir.Value) -> ir.Value:
    name, count = "avx2.pmadd.wd" if pairs.type.count == 16 else "avx512.pmaddw.d.512", pairs.type.count
    return _call(builder, f"llvm.x86.{name}", ir.VectorType(_I32, count // 2), pairs, pairs.type([1] * count))


def _avx(builder: ir.IRBuilder, sums: ir.Value, points: ir.Value, query: ir.Value) -> ir.Value:
    pairs = _pair_sums(builder, points, query)
    return builder.add(sums, pairs if sums.type == pairs.type else _widened(builder, pairs))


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
    "+avx512bw": Instructions(_avx, 16, 4),
    "+avx2": Instructions(_avx, 8, 2),
    "+dotprod": Instructions(_arm, 4, 4),
}
"""By LLVM's name for what the processor must have, fastest first."""
PORTABLE = Instructions(_portable, 4, 2)


def _forbid_unrolling(last: ir.Block) -> None:
    """Mark the loop that ends with this block. Unrolled, it would need more registers than AVX2 has."""
    module = last.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, hint  # LLVM tells loops apart by a node that names itself
    last.terminator.set_metadata("llvm.loop", loop)


def emit_products(
    builder: ir.IRBuilder,
    using: Instructions,
    queries: ir.Value,
    panel: ir.Value,
    words: ir.Value,
    used: ir.Value,
    out: ir.Value,
    halves: ir.Value | None = None,
) -> None:
    """Write the loops of `code_products`, over pointers to int32."""
    vector, codes = ir.VectorType(_I32, using.lanes), ir.VectorType(_I8, 4 * using.lanes)
    short = halves is not None and using.add_products is _avx
    kept = ir.VectorType(_I16, 2 * using.lanes) if short else vector
    # Widening takes two registers more, and AVX2 would then spill its sums.
    registers = 1 if using.add_products is _avx and using.lanes == 8 and not short else using.registers
    index, step = words.type, using.lanes * registers
    sums = {each: cgutils.alloca_once(builder, kept) for each in product(range(GROUP), range(registers))}

    def at(base: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
        return builder.bitcast(builder.gep(base, [index(offset)]), kind.as_pointer())

    def everywhere(word: ir.Value, kind: ir.Type) -> ir.Value:
        one = builder.insert_element(vector(ir.Undefined), word, _I32(0))
        return builder.bitcast(builder.shuffle_vector(one, one, vector(None)), kind)

    def start(query: int) -> ir.Value:
        if halves is None:
            return kept(None)
        word = builder.load(at(halves, query, _I32))
        if not short:
            word = builder.add(builder.ashr(word, _I32(16)), builder.sext(builder.trunc(word, _I16), _I32))
        return builder.mul(everywhere(word, kept), kept([-OFFSET] * kept.count))

    with cgutils.for_range_slice(builder, index(0), used, index(step)) as (first, _):
        for (query, _), slot in sums.items():
            builder.store(start(query), slot)
        with cgutils.for_range(builder, words) as loop:
            row = builder.gep(panel, [builder.add(builder.mul(loop.index, index(PANEL)), first)])
            points = [builder.load(at(row, part * using.lanes, codes), align=1) for part in range(registers)]
            for query in range(GROUP):
                word = builder.load(builder.gep(queries, [builder.add(builder.mul(words, index(query)), loop.index)]))
                for part, theirs in enumerate(points):
                    slot = sums[query, part]
                    added = using.add_products(builder, builder.load(slot), theirs, everywhere(word, codes))
                    builder.store(added, slot)
            last = builder.block
        _forbid_unrolling(last)
        for (query, part), slot in sums.items():
            place = at(builder.gep(out, [first]), query * PANEL + part * using.lanes, vector)
            builder.store(_widened(builder, builder.load(slot)) if short else builder.load(slot), place, align=1)


@intrinsic
def code_products(_: Any, queries: Any, first: Any, panels: Any, panel: Any, used: Any, out: Any, halves: Any) -> Any:
    """Write to `out` (GROUP, PANEL) the products of `queries[first : first + GROUP]` with `panels[panel]`, unchecked.

    `queries` is (rows, words) and `panels` is (panels, words, PANEL). All are C-contiguous int32. Only the panel's
    first `used` points count.

    `halves` is None, or promises *short* codes: of each row, the first two bytes of all words have a norm of at most
    SHORT_NORM, before OFFSET is added, and so have the last two. It holds the sums of these halves for each query,
    as int16 of shape (rows, 2). The products then leave out OFFSET, and are summed in 16 bits where that is faster.
    """

    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        def array(number: int) -> Any:
            return context.make_array(signature.args[number])(context, builder, args[number])

        features = context.codegen().magic_tuple()[2].split(",")
        using = next((each for feature, each in BY_FEATURE.items() if feature in features), PORTABLE)
        words = builder.extract_value(array(0).shape, 1)
        rows = builder.gep(array(0).data, [builder.mul(args[1], words)])
        columns = builder.gep(array(2).data, [builder.mul(builder.mul(args[3], words), words.type(PANEL))])
        sums = None if halves == types.none else builder.gep(builder.bitcast(array(6).data, rows.type), [args[1]])
        emit_products(builder, using, rows, columns, words, args[4], array(5).data, sums)

    fits = all(array.layout == "C" and array.dtype == types.int32 for array in (queries, panels, out))
    return (types.void(queries, types.intp, panels, types.intp, types.intp, out, halves), build) if fits else None


@compiled()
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
                code_products(words, first, panels, panel, min(PANEL, out.shape[1] - panel * PANEL), products, None)
                for i in range(min(GROUP, rows - first)):
                    part = out[start + first + i, panel * PANEL : (panel + 1) * PANEL]
                    for j in range(len(part)):
                        part[j] = products[i, j] - sums[first + i]
