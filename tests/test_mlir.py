"""Each kernel is compared with NumPy, and again in generic form where `iree-opt` is at hand."""

import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest

from kerneldbg.evaluate.arrays import encode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.mlir import read
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.nodes import Const, Reduce
from kerneldbg.ir.numbers import F32
from kerneldbg.ir.program import Program
from kerneldbg.translate.formulas import compare_floats
from kerneldbg.translate.scalars import FLOAT_PREDICATES


def function(arguments, result, body):
    """`<2x3>` is short for `tensor<2x3xf32>`. The arguments are %a, %b, %c, and %r is returned."""
    signature = ", ".join(f"%{n}: {t}" for n, t in zip("abc", arguments.split(), strict=False))
    text = f"func.func @f({signature}) -> {result} {{\n{body}\nreturn %r : {result}\n}}\n"
    return re.sub(r"(?<![\w])<([\dx?]*)>", lambda m: f"tensor<{m[1]}{'x' * bool(m[1])}f32>", text)


def named(name, types, expected):
    *ins, out = types.split()
    names = ["%a", "%b", "%c"]
    operands = f"ins({', '.join(names[: len(ins)])} : {', '.join(ins)})"
    head, _, tail = name.partition("|")
    body = f"%r = linalg.{head} {operands} outs({names[len(ins)]} : {out}) {tail or f'-> {out}'}"
    return function(types, out, body), expected


def contraction(name, types, subscripts):
    return named(name, types, lambda a, b, c: c + np.einsum(subscripts, a, b))


def windows(a, size, axes):
    return np.lib.stride_tricks.sliding_window_view(a, size, axes)


def inserted(a, b):
    b = b.copy()
    b[1, 1::2] = a
    return b


def binary(body, element, expected):
    t = f"tensor<64x{element}>"
    return function(f"{t} {t}", t, body.replace("T", t)), expected


KERNELS = {
    "matmul": contraction("matmul", "<2x3> <3x4> <2x4>", "mk,kn"),
    "old transpose": contraction("matmul_transpose_a", "<3x2> <3x4> <2x4>", "km,kn"),
    "batch": contraction("batch_matmul", "<2x2x3> <2x3x4> <2x2x4>", "bmk,bkn->bmn"),
    "dot": contraction("dot", "<3> <3> <>", "k,k"),
    "matvec": contraction("matvec", "<2x3> <3> <2>", "mk,k"),
    "mmt4d": contraction("mmt4d", "<2x3x4x2> <3x3x5x2> <2x3x4x5>", "mkic,nkjc->mnij"),
    "unsigned": named(
        "matmul {cast = #linalg.type_fn<cast_unsigned>}",
        "tensor<2x3xi8> tensor<3x4xi8> tensor<2x4xi32>",
        lambda a, b, c: c + (a % 256) @ (b % 256),
    ),
    "conv": named(
        "conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>,"
        " dilations = dense<[1, 2]> : tensor<2xi64>}",
        "<1x5x7x2> <3x2x2x3> <1x2x3x3>",
        lambda a, b, c: (
            c + np.einsum("nhwcrs,rscf->nhwf", windows(a, (3, 3), (1, 2))[:, ::2, ::2, ..., ::2], b)
        ),
    ),
    "conv nchw": named(
        "conv_2d_nchw_fchw",
        "<1x2x4x5> <3x2x2x3> <1x3x3x3>",
        lambda a, b, c: c + np.einsum("nchwrs,fcrs->nfhw", windows(a, (2, 3), (2, 3)), b),
    ),
    "pool": named(
        "pooling_nhwc_max",
        "<1x4x4x2> <2x2> <1x3x3x2>",
        lambda a, _, c: np.maximum(c, windows(a, (2, 2), (1, 2)).max((4, 5))),
    ),
    "old add": named("add", "<3> <3> <3>", lambda a, b, _: a + b),
    "map": named("map { arith.subf }| ", "<3> <3> <3>", lambda a, b, _: a - b),
    "reduce": named(
        "reduce| dimensions = [0] (%x: f32, %y: f32) { %m = arith.maxnumf %x, %y : f32"
        " linalg.yield %m : f32 }",
        "<3x4> <4>",
        lambda a, b: np.maximum(a.max(0), b),
    ),
    "transpose": named(
        "transpose|permutation = [1, 2, 0]", "<2x3x4> <3x4x2>", lambda a, _: a.transpose(1, 2, 0)
    ),
    "broadcast": named("broadcast|dimensions = [1]", "<2> <2x3>", lambda a, b: a[:, None] + 0 * b),
    "generic": (
        function(
            "<6> <2>",
            "<2>",
            """%k = arith.constant dense<[1.0, -2.0, 0x40800000]> : <3>
            %r = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps = [
                affine_map<(i, j) -> (i * 3 + j)>, affine_map<(i, j) -> (j)>,
                affine_map<(i, j) -> (i)>]}
              ins(%a, %k : <6>, <3>) outs(%b : <2>) {
            ^bb0(%x: f32, %w: f32, %out: f32):
              %j = linalg.index 1 : index
              %e = tensor.extract %a[%j] : <6>
              %n = arith.index_cast %j : index to i32
              %f = arith.sitofp %n : i32 to f32
              %t = math.fma %x, %w, %f : f32
              %u = arith.mulf %t, %e : f32
              %s = arith.addf %u, %out : f32
              linalg.yield %s : f32
            } -> <2>""",
        ),
        lambda a, b: b + (a.reshape(2, 3) * [1, -2, 4] + [0, 1, 2]) @ a[:3],
    ),
    "pack": (
        function(
            "<3x5> <2x2x4x2> f32",
            "<2x2x4x2>",
            "%r = linalg.pack %a padding_value(%c : f32) outer_dims_perm = [1, 0]"
            " inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %b : <3x5> -> <2x2x4x2>",
        ),
        lambda a, _, c: (
            np.pad(a, ((0, 1), (0, 3)), constant_values=c).reshape(2, 2, 2, 4).transpose(2, 0, 3, 1)
        ),
    ),
    "unpack": (
        function(
            "<2x2x2x4> <3x5>",
            "<3x5>",
            "%r = linalg.unpack %a inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %b"
            " : <2x2x2x4> -> <3x5>",
        ),
        lambda a, _: a.transpose(0, 2, 1, 3).reshape(4, 8)[:3, :5],
    ),
    **{
        f"pad with {filler}": (
            function(
                "<2x3>",
                "<3x6>",
                f"%z = arith.constant {filler} : f32\n%r = tensor.pad %a low[1, 1] high[0, 2] {{\n"
                "^bb0(%i: index, %j: index):\ntensor.yield %z : f32\n} : <2x3> to <3x6>",
            ),
            lambda a, filler=filler: np.pad(a, ((1, 0), (1, 2)), constant_values=filler),
        )
        for filler in (0.0, 7.0)
    },
    "reshapes": (
        function(
            "<2x6>",
            "<4x3>",
            "%f = tensor.collapse_shape %a [[0, 1]] : <2x6> into <12>\n"
            "%r = tensor.expand_shape %f [[0, 1]] output_shape [4, 3] : <12> into <4x3>",
        ),
        lambda a: a.reshape(4, 3),
    ),
    "slice": (
        function("<3x7>", "<3>", "%r = tensor.extract_slice %a[2, 1] [1, 3] [1, 2] : <3x7> to <3>"),
        lambda a: a[2, 1::2],
    ),
    "insert": (
        function(
            "<3> <3x7>",
            "<3x7>",
            "%r = tensor.insert_slice %a into %b[1, 1] [1, 3] [1, 2] : <3> into <3x7>",
        ),
        inserted,
    ),
    "call": (
        function("<3>", "<3>", "%r = call @g(%a) : (<3>) -> <3>")
        + function("<3>", "<3>", "%r = arith.negf %a : <3>").replace("@f", "@g"),
        lambda a: -a,
    ),
    "remsi": binary("%r = arith.remsi %a, %b : T", "i32", np.fmod),
    "ceildivsi": binary("%r = arith.ceildivsi %a, %b : T", "i32", lambda a, b: np.ceil(a / b)),
    "maxui": binary(
        "%r = arith.maxui %a, %b : T", "i8", lambda a, b: np.where(a % 256 > b % 256, a, b)
    ),
    "compare": binary(
        "%p = arith.cmpf ugt, %a, %b : T\n%r = arith.select %p, %a, %b : tensor<64xi1>, T",
        "f32",
        np.maximum,
    ),
}


def stage_of(text, **shapes):
    return read(Source("k.mlir", data=text.encode()), ReadOptions(shapes=shapes))[0].stages[0]


def inputs_for(program):
    """Small integers, as numbers and as the program's inputs."""
    random = np.random.default_rng(0)
    values = [random.choice([*range(-9, 0), *range(1, 10)], t.shape) for t in program.inputs]
    pairs = zip(program.inputs, values, strict=True)
    return values, {t.name: encode(np.array([v]), t.type) for t, v in pairs}


def assert_computes(text, expected, **shapes):
    program = stage_of(text, **shapes).build()
    values, bits = inputs_for(program)
    actual = Evaluator(program, bits).whole(program.outputs[0])[0]
    assert np.array_equal(actual, expected(*values))


@pytest.mark.parametrize("name", KERNELS)
def test_custom_form(name):
    assert_computes(*KERNELS[name])


@pytest.mark.skipif(not shutil.which("iree-opt"), reason="iree-opt is not installed")
@pytest.mark.parametrize("name", [name for name in KERNELS if not name.startswith("old")])
def test_generic_form(name):
    text, expected = KERNELS[name]
    command = ["iree-opt", "--mlir-print-op-generic", "--mlir-print-debuginfo"]
    assert_computes(subprocess.check_output(command, input=text, text=True), expected)


@pytest.mark.parametrize("name", ["unsigned", "reduce", "generic", "pack", "insert"])
def test_kernels_lower(cli, tmp_path, name):
    text, expected = KERNELS[name]
    values, bits = inputs_for(stage_of(text).build())
    for input_, array in bits.items():
        np.save(tmp_path / input_, array[0])
    flags = [f"--input={each}={tmp_path / each}.npy" for each in bits]
    cli("run", "-", *flags, "--output", tmp_path / "result.npy", input=text)
    assert np.array_equal(np.load(tmp_path / "result.npy"), expected(*values))


@pytest.mark.parametrize("name", FLOAT_PREDICATES[1:-1])
def test_float_predicates(name):
    for a, b in itertools.product((1.0, 2.0, np.nan), repeat=2):
        holds = {"eq": a == b, "gt": a > b, "ge": a >= b, "lt": a < b, "le": a <= b}
        holds |= {"ne": a != b, "rd": True, "no": False}
        expected = name[0] == "u" if np.isnan(a + b) else holds[name[1:]]
        node = compare_floats(name, Const(F32, a), Const(F32, b))
        assert Evaluator(Program((), ()), {}).value(node, {}) == expected


DYNAMIC = function(
    "<?x3> <3x2>",
    "<?x2>",
    """%c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %m = tensor.dim %a, %c0 : <?x3>
    %e = tensor.empty(%m) : <?x2>
    %z = linalg.fill ins(%zero : f32) outs(%e : <?x2>) -> <?x2>
    %r = linalg.matmul ins(%a, %b : <?x3>, <3x2>) outs(%z : <?x2>) -> <?x2>""",
)


def test_a_filled_matmul_is_a_plain_sum_on_its_line():
    assert_computes(DYNAMIC, np.matmul, a=(5, 3))
    stage = stage_of("// one\n" + DYNAMIC, a=(5, 3))
    (product,) = stage.program.computes
    assert isinstance(product.body, Reduce)
    (line,) = (each for each in stage.listing.lines if product.body.origin in each.origins)
    assert "linalg.matmul" in line.text
    assert stage.listing.first_line == 2


@pytest.mark.parametrize(
    ("text", "flags", "status", "message"),
    [
        (DYNAMIC, [], 3, "--shape a=Nx3"),
        (DYNAMIC, ["--shape", "a=2x3"], 0, "pass"),
        (DYNAMIC, ["--shape", "a=5x4"], 2, "which --shape a=5x4 is not"),
        (function("<3>", "<3>", "%r = odd.op %a : <3>"), [], 3, "line 2: odd.op"),
        (contraction("matmul", "<2x3> <4x4> <2x4>", "")[0], [], 1, "the sizes 3 and 4"),
        (function("<3>", "<3>", "%r = memref.alloc() : f32"), [], 1, "%r is f32, not tensor"),
        (function("<3>", "<3>", "%r = scf.parallel () : <3>"), [], 3, "line 2: scf.parallel"),
        (function("<3>", "<3>", "%r = call @f(%a) : (<3>) -> <3>"), [], 3, "line 2: func.call"),
    ],
)
def test_what_cannot_run_says_why(cli, text, flags, status, message):
    result = cli("check", "-", "--json", *flags, input=text)
    assert result.exit_code == status
    assert message in result.stdout + result.stderr


@pytest.mark.parametrize("name", ["matmul_named", "matmul_maps"])
def test_corpus_kernels_pass(cli, corpus, name):
    assert cli("check", corpus / f"iree/{name}.mlir").exit_code == 0
