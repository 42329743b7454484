import ctypes

import numpy as np
import pytest
from llvmlite import binding, ir

from dist_smmcl.linalg.code_products import (
    BY_FEATURE,
    GROUP,
    OFFSET,
    PANEL,
    PORTABLE,
    as_panels,
    code_matmul,
    emit_products,
)

INSTRUCTIONS = {
    "+avx512vnni": "vpdpbusd",
    "+avxvnni": "vpdpbusd",
    "+avx512bw": "vpmaddubsw",
    "+avx2": "vpmaddubsw",
    "+dotprod": "sdot",
    "": "",
}


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 5, 3), (101, 4096, 128), (50, 130, 65), (0, 4, 2), (3, 0, 2)])
def test_the_product_of_codes_is_numpys(shape):
    rng, most = np.random.default_rng(0), 64
    left, right = rng.integers(-128, 128, shape[:2], np.int8), rng.integers(-most, most, shape[1:], np.int8)
    left[:1], right[:, :1], right[:, 1:2] = -128, most - 1, -most  # these would saturate a 16-bit sum
    found = code_matmul(np.asfortranarray(left), right)
    np.testing.assert_array_equal(found, left.astype(np.int32) @ right.astype(np.int32), strict=True)


@pytest.mark.parametrize("left", [np.zeros((2, 3), np.uint8), np.zeros((2, 4), np.int8)])
def test_other_matrices_are_refused(left):
    with pytest.raises(ValueError, match="8-bit codes"):
        code_matmul(left, np.zeros((3, 2), np.int8))
    with pytest.raises(ValueError, match="7 bits"):
        code_matmul(np.zeros((2, 3), np.int8), np.full((3, 2), 64, np.int8))


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("feature", [*BY_FEATURE, ""])
def test_each_kernel_compiles_to_its_instruction_and_is_right_where_it_can_run(feature, short):
    module, pointer, size = ir.Module(), ir.IntType(32).as_pointer(), ir.IntType(64)
    function = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [pointer, pointer, size, size, pointer, pointer]), "run"
    )
    builder = ir.IRBuilder(function.append_basic_block())
    emit_products(builder, BY_FEATURE.get(feature, PORTABLE), *function.args[: 5 + short])
    builder.ret_void()
    runs_here = not feature or binding.get_host_cpu_features().get(feature[1:])
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    triple = binding.get_process_triple() if runs_here else "aarch64" if feature == "+dotprod" else "x86_64"
    machine = binding.Target.from_triple(triple).create_target_machine(features=feature)
    assert INSTRUCTIONS[feature] in machine.emit_assembly(binding.parse_assembly(str(module)))

    if runs_here:
        rng = np.random.default_rng(0)
        queries, points = rng.integers(-128, 128, (GROUP, 40), np.int8), rng.integers(0, 128, (PANEL, 40), np.int8)
        expected = queries.astype(int) @ points.T
        if short:
            queries, points = rng.integers(-40, 41, (GROUP, 40), np.int8), rng.integers(-40, 41, (PANEL, 40), np.int8)
            queries[0], points[0], points[1] = 40, 40, -40  # halves of norm 179, whose products all but overflow
            expected, points = queries.astype(int) @ points.T, points + np.int8(OFFSET)
        halves = queries.reshape(GROUP, -1, 2, 2).sum((1, 3), np.int16)
        panels, out = as_panels(points), np.empty((GROUP, PANEL), np.int32)
        with binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine) as engine:
            engine.finalize_object()
            run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(engine.get_function_address("run"))
            run(queries.ctypes.data, panels.ctypes.data, 10, PANEL, out.ctypes.data, halves.ctypes.data)
        np.testing.assert_array_equal(out, expected)
