"""StableHLO against JAX and against its reference interpreter, in the evaluator and compiled."""

import itertools
import os

import numpy as np
import pytest

from kerneldbg.native.runner import Runner
from random_stablehlo import DRAWS, Function, tensor, type_of
from stablehlo_peers import assert_gives, compiled_by_xla, interpreted, reprinted

jax = pytest.importorskip("jax")

from jax_programs import PROGRAMS, drawn  # noqa: E402

# Setting KERNELDBG_ROUNDS runs every program, and that many rounds of random ops.
ROUNDS = int(os.environ.get("KERNELDBG_ROUNDS", 0))
QUICK = (
    "conv_net_gradient max_pool_gradient layer_norm_gradient scan_gradient branches arg_extremes "
    "sorting top_k segments random_numbers low_precision special_functions bits weights_within"
)


@pytest.fixture(scope="module")
def runner():
    yield (shared := Runner())
    shared.close()


@pytest.mark.parametrize("name", PROGRAMS if ROUNDS else QUICK.split())
def test_a_jax_program_gives_what_jax_does(name, runner):
    function, arguments = PROGRAMS[name]
    arrays = drawn(arguments)
    lowered = jax.jit(function, keep_unused=True).lower(*arrays)
    expected = jax.tree.leaves(lowered.compile()(*arrays))
    assert_gives(lowered.as_text(debug_info=True), arrays, expected, runner, 2e-5)


@pytest.mark.parametrize("seed", range(ROUNDS or 1))
@pytest.mark.parametrize("name", DRAWS)
def test_an_op_with_random_attributes_gives_what_the_interpreter_does(name, seed, runner):
    function = Function(seed)
    for _ in range(6):
        DRAWS[name](function)
    # The interpreter aborts on a convolution in some layouts.
    peer = compiled_by_xla if name == "convolution" else interpreted
    expected = peer(function, function.inputs)
    form = ("pretty", "generic", "mhlo")[(seed + [*DRAWS].index(name)) % 3]
    text = reprinted(function, generic=form == "generic")
    text = text.replace("stablehlo", "mhlo") if form == "mhlo" else text
    assert_gives(text, function.inputs, expected, runner)


def pairs(values):
    return [
        np.array(each, values.dtype)
        for each in zip(*itertools.product(values, repeat=2), strict=True)
    ]


def elementwise(unary, binary, values):
    function, operands = Function(), pairs(values)
    for names, taken in ((unary, [values]), (binary, operands)):
        for name in names.split():
            function.add(name, taken, [type_of(taken[0])])
    return function


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_integer_corners_are_xla_s(dtype, runner):
    limits = np.iinfo(dtype)
    values = np.array([0, 1, 2, 3, 7, limits.bits - 1, limits.bits, -1, -2, -7]).astype(dtype)
    values = np.append(values, np.array([limits.min, limits.max], dtype))
    function = elementwise(
        "negate not popcnt count_leading_zeros" + " abs sign" * (limits.min < 0),
        "divide remainder maximum shift_left shift_right_logical shift_right_arithmetic",
        values,
    )
    assert_gives(function, function.inputs, compiled_by_xla(function, function.inputs), runner)


def test_an_integer_power_wraps_and_truncates(runner):
    function = elementwise("", "power", np.array([0, 1, -1, 2, 3, -3, 6, 77], np.int8))
    assert_gives(function, function.inputs, interpreted(function, function.inputs), runner)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_corners_are_the_interpreter_s(dtype, runner):
    values = np.array([0, -0.0, 0.5, -0.5, 1, 2.5, -1.5, -3, 9, np.inf, -np.inf, np.nan], dtype)
    function = elementwise(
        "sign abs floor ceil round_nearest_afz round_nearest_even rsqrt cbrt logistic log_plus_one",
        "remainder power atan2 maximum minimum",
        values,
    )
    function.add("is_finite", [values], [tensor(values.shape, "i1")])
    function.add(
        "reduce_precision",
        [values],
        [type_of(values)],
        exponent_bits="2 : i32",
        mantissa_bits="0 : i32",
    )
    expected = interpreted(function, function.inputs)
    assert_gives(function, function.inputs, expected, runner, 4 * np.finfo(dtype).eps)


def test_comparisons_and_conversions_are_xla_s(runner):
    function = Function()
    floats = np.array([0, -0.0, 1.9, -1.9, 300, -3e9, np.inf, np.nan, -np.nan], np.float32)
    others = [np.array([0, 1, -1, 200]).astype(dtype) for dtype in ("int32", "uint8", "bool")]
    for values, kind in [
        *((floats, "FLOAT"), (floats, "TOTALORDER")),
        *zip(others, ("SIGNED", "UNSIGNED", "UNSIGNED"), strict=True),
    ]:
        for direction in ("EQ", "NE", "LT", "GE"):
            function.add(
                "compare",
                pairs(values),
                [tensor([values.size**2], "i1")],
                comparison_direction=f"#stablehlo<comparison_direction {direction}>",
                compare_type=f"#stablehlo<comparison_type {kind}>",
            )
        for element in ("i1", "i8", "ui32", "f16"):
            function.add("convert", [values], [tensor(values.shape, element)])
    assert_gives(function, function.inputs, compiled_by_xla(function, function.inputs), runner)


def test_batch_norm_is_xla_s(runner):
    function = Function()
    x, gradient = function.values((3, 2, 4)), function.values((3, 2, 4))
    scale, offset, mean, variance = function.values((4, 2), low=1)
    shared = {"epsilon": "0.25 : f32", "feature_index": 1}
    three = [type_of(x), type_of(scale), type_of(scale)]
    function.add("batch_norm_inference", [x, scale, offset, mean, variance], three[:1], **shared)
    function.add("batch_norm_training", [x, scale, offset], three, **shared)
    function.add("batch_norm_grad", [x, scale, mean, variance, gradient], three, **shared)
    expected = compiled_by_xla(function, function.inputs)
    assert_gives(function, function.inputs, expected, runner, 1e-5)


def test_special_functions_of_doubles_are_jax_s(runner):
    special = jax.scipy.special
    x = np.array([0, 1e-200, -0.3, 0.6, 0.999, 1 - 1e-9, -1, 1.5, -2.5, 40, np.inf, np.nan])
    with jax.enable_x64():
        all_three = jax.jit(lambda x: (special.erfinv(x), special.gammaln(x), special.digamma(x)))
        text, expected = all_three.lower(x).as_text(), all_three(x)
    assert_gives(text, [x], expected, runner, 1e-9)
