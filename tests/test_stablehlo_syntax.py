"""Constants, locations and StableHLO's forms, and what is said of a model that cannot run."""

import numpy as np
import pytest

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.mlir.parser import parse
from stablehlo_peers import stage_of, traces_of

BLOBS = """{-#
  dialect_resources: { builtin: { w: "0x040000000100000002000000", b: "0x010000000001" } }
#-}"""


def array(constant):
    return parse(f"%0 = stablehlo.constant {constant}\n{BLOBS}")[0].attributes["value"].array()


@pytest.mark.parametrize(
    ("constant", "stored"),
    [
        ("dense<[[1, -2], [3, 255]]> : tensor<2x2xi8>", np.int8([[1, -2], [3, -1]])),
        ("dense<18446744073709551615> : tensor<2xui64>", np.uint64([2**64 - 1] * 2)),
        ("dense<[0.1, 0xFF800000, -0.0]> : tensor<3xf32>", np.float32([0.1, -np.inf, -0.0])),
        ("dense<[1.0, 0x7FC1]> : tensor<2xbf16>", np.uint16([0x3F80, 0x7FC1])),
        ("dense<448.0> : tensor<f8E4M3FN>", np.uint8(0x7E)),
        ('dense<"0x0000803F"> : tensor<3xf32>', np.float32([1, 1, 1])),
        ('dense<"0x0501"> : tensor<9xi1>', np.bool_([1, 0, 1, 0, 0, 0, 0, 0, 1])),
        ('dense<"0x010001"> : tensor<3xi1>', np.bool_([1, 0, 1])),
        ('dense<"0xFF"> : tensor<20xi1>', np.bool_([1] * 20)),
        ("dense<> : tensor<0x2xf32>", np.zeros((0, 2), np.float32)),
        ("dense_resource<w> : tensor<2xi32>", np.int32([1, 2])),
        ("dense_resource<b> : tensor<2xi1>", np.bool_([0, 1])),
    ],
)
def test_a_constant_is_its_stored_bits(constant, stored):
    np.testing.assert_array_equal(array(constant), stored, strict=True)
    assert array(constant).tobytes() == stored.tobytes()


@pytest.mark.parametrize(
    ("constant", "error", "reason"),
    [
        ("dense_resource<__elided__> : tensor<2xf32>", NotRunnableError, "not in the text"),
        ("dense_resource<absent> : tensor<2xf32>", NotRunnableError, "not in the text"),
        ("dense<1.0> : tensor<100000x100000xf32>", NotRunnableError, "8 GiB limit"),
        ("dense_resource<w> : tensor<3xi32>", InvalidError, "3 elements, not 2"),
        ('dense<"0x0000803"> : tensor<f32>', InvalidError, "not whole f32 elements"),
        ("dense<[1, 256]> : tensor<2xi8>", InvalidError, "256 is not a literal of i8"),
    ],
)
def test_a_constant_that_cannot_be_had(constant, error, reason):
    with pytest.raises(error, match=reason):
        array(constant)


@pytest.mark.parametrize(
    ("location", "place"),
    [
        ("unknown", ""),
        ('"jit(f)/add"', ""),
        ('"C:\\\\caf\\C3\\A9\\\\mod\\C3\\A8le.py":7:2 to :9', "modèle.py:7"),
        ('"jit(f)/add"(callsite(#inner at "outer.py":1:1))', "net.py:48"),
        ('callsite("/env/site-packages/flax/linear.py":9:1 at #inner)', "net.py:48"),
        ('fused<"note">[unknown, #inner]', "net.py:48"),
    ],
)
def test_a_location_is_the_user_s_line(location, place):
    text = f'%0 = a.b : f32 loc({location})\n#inner = loc("block"("/home/net.py":48:3))'
    assert parse(text)[0].location == place


def model(*lines, result="tensor<4xf32>", argument="tensor<4xf32>"):
    end = f"return %y : {result}\n}}"
    return "\n".join([f"func.func @main(%x: {argument}) -> {result} {{", *lines, end])


def results(text):
    program = stage_of(text).build()
    evaluator = Evaluator(program, {"x": np.float32([[3, 1, 4, 2]])})
    return [evaluator.whole(name)[0].tolist() for name in program.outputs]


def test_tuples_hints_and_plain_custom_calls():
    pair = "tuple<tensor<2xf32>, tensor<2xi32>>"
    text = model(
        '%0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{replicated}"}'
        " : (tensor<4xf32>) -> tensor<4xf32>",
        "%1:2 = stablehlo.custom_call @mhlo.topk(%0) {mhlo.attributes = {k = 2 : i64}}"
        " : (tensor<4xf32>) -> (tensor<2xf32>, tensor<2xi32>)",
        f"%2 = stablehlo.tuple %1#0, %1#1 : {pair}",
        f"%3 = stablehlo.get_tuple_element %2[1] : ({pair}) -> tensor<2xi32>",
        "%4:2 = stablehlo.optimization_barrier %1#0, %3 : tensor<2xf32>, tensor<2xi32>",
        f"%y = stablehlo.tuple %4#0, %4#1 : {pair}",
        result=pair,
    )
    assert results(text) == [[4, 3], [2, 0]]


def test_dynamic_ops_of_constant_sizes_and_implicit_broadcasts():
    text = model(
        "%0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<4xf32>) -> tensor<i32>",
        "%1 = stablehlo.broadcast %0, sizes = [1] : (tensor<i32>) -> tensor<1xi32>",
        "%2 = stablehlo.dynamic_iota %1, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>",
        "%3 = stablehlo.add %2, %x : (tensor<?xf32>, tensor<4xf32>) -> tensor<4xf32>",
        "%4 = stablehlo.constant dense<2> : tensor<2xi64>",
        "%5 = stablehlo.dynamic_reshape %3, %4 : (tensor<4xf32>, tensor<2xi64>) -> tensor<?x?xf32>",
        "%6 = chlo.constant dense<[1.0, 10.0]> : tensor<2xf32>",
        "%y = chlo.broadcast_multiply %5, %6 {broadcast_dimensions = array<i64: 0>}"
        " : (tensor<?x?xf32>, tensor<2xf32>) -> tensor<2x2xf32>",
        result="tensor<2x2xf32>",
    )
    assert results(text) == [[[3, 2], [60, 50]]]


def test_if_takes_its_first_region_when_true():
    text = model(
        "%0 = mhlo.constant dense<true> : tensor<i1>",
        '%y = "mhlo.if"(%0) ({',
        "%1 = mhlo.negate %x : tensor<4xf32>\nmhlo.return %1 : tensor<4xf32>",
        "}, {\nmhlo.return %x : tensor<4xf32>\n}) : (tensor<i1>) -> tensor<4xf32>",
    )
    assert results(text) == [[-3, -1, -4, -2]]


def test_a_private_helper_is_no_trace():
    main = model("%y = call @helper(%x) : (tensor<4xf32>) -> tensor<4xf32>")
    helper = model("%y = stablehlo.abs %x : tensor<4xf32>").replace("@main", "private @helper")
    assert [each.name for each in traces_of(f"{main}\n{helper}")] == ["model"]


UNARY = "(tensor<4xf32>) -> tensor<4xf32>"


@pytest.mark.parametrize(
    ("op", "error", "reason"),
    [
        (f'"stablehlo.all_reduce"(%0) : {UNARY}', NotRunnableError, "all_reduce"),
        (f"stablehlo.custom_call @lapack(%0) : {UNARY}", NotRunnableError, "@lapack"),
        ("stablehlo.complex %0, %0 : tensor<4xcomplex<f32>>", NotRunnableError, "complex"),
        (f"stablehlo.slice %0 [1:5] : {UNARY}", InvalidError, "does not lie within"),
        (f"stablehlo.slice %0 [0:4:2] : {UNARY}", InvalidError, r"it gives f32\[2\]"),
        (f"stablehlo.transpose %0, dims = [1] : {UNARY}", InvalidError, "rank of 1"),
        (f'"stablehlo.transpose"(%0) : {UNARY}', InvalidError, "lacks `permutation`"),
        ("stablehlo.and %0, %0 : tensor<4xf32>", InvalidError, "does not work on f32"),
        ("stablehlo.add %0 : tensor<4xf32>", InvalidError, "takes 2 operands"),
        ("stablehlo.reshape %0 : (tensor<2x2xf32>) -> tensor<4xf32>", InvalidError, "2x2"),
        ("stablehlo.add %0, %nothing : tensor<4xf32>", InvalidError, "not defined"),
    ],
)
def test_the_op_that_stops_a_model_is_named_at_its_line(op, error, reason):
    stage = stage_of(model("%0 = stablehlo.abs %x : tensor<4xf32>", f"%y = {op}"))
    with pytest.raises(error, match=f"line 3: .*{reason}"):
        stage.build()
