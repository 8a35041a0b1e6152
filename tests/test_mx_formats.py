"""fp4, fp6, E8M0 and 4-bit integers: arithmetic, block scales, inputs and files."""

from dataclasses import replace

import gfloat
import ml_dtypes
import numpy as np
import pytest
from gfloat import formats as theirs

from kerneldbg.check.inputs import edges, scales
from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError
from kerneldbg.evaluate.arrays import decode, encode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.kd.reader import parse
from kerneldbg.formats.kd.writer import write
from kerneldbg.formats.npy import as_stored, load_array
from kerneldbg.ir.numbers import F4E2M1FN, F8E8M0FNU, FORMATS, I4, MX, U4
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native.shared import SharedArray, exact_dtype
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from random_kernels import program_of

E4M3 = FORMATS["f8E4M3FN"]


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def computed(checker, text, **given):
    """The outputs, on which the evaluator and the whole pipeline must agree."""
    program = program_of(text)
    arrays = {n: SharedArray.holding(program[n].type, a[None]) for n, a in given.items()}
    evaluator = Evaluator(program, {name: each.array for name, each in arrays.items()})
    arrays |= {each.name: SharedArray(each.type, each.shape) for each in program.results}
    checker.runner.run(Pipeline().compile(program), arrays, optimised=True)
    results = [decode(arrays[each.name].array[0], each.type) for each in program.results]
    for name, values in zip(program.outputs, results, strict=True):
        np.testing.assert_array_equal(values, evaluator.whole(name)[0], name)
    return results


def second_stage(checker, inputs, *bodies):
    trace = parse(inputs + "".join(f'\nwith stage("s"):\n {each}' for each in bodies))
    return checker.check(trace, trace.stages[1])


@pytest.mark.parametrize("element", [I4, U4], ids=str)
def test_four_bit_arithmetic_wraps(checker, element):
    x = np.arange(element.lowest, element.largest + 1)
    a, b = x[:, None], x[None]
    wanted = {
        "x[i] + x[j]": a + b,
        "x[i] * x[j] - x[j]": a * b - b,
        "x[i] << x[j]": a << (b & 3),
        "x[i] >> x[j]": a >> (b & 3),
        "sum(x[i] * x[k] for k in range(11)) + x[j]": a * x[:11].sum() + b,
        f"{element}(f32(x[i]) * f32(x[j]))": (a * b).clip(x[0], x[-1]),
        f"bitcast({element}, -bitcast(f4E2M1FN, x[i]))": (a ^ 8) + 0 * b,
    }
    lines = [f"y{n}[i:16, j:16] = {formula}" for n, formula in enumerate(wanted)]
    names = ", ".join(f"y{n}" for n in range(len(wanted)))
    text = "\n".join([f"x: {element}[16]", *lines, f"return {names}"])
    results = computed(checker, text, x=encode(x, element))
    for actual, exact in zip(results, wanted.values(), strict=True):
        assert actual.tolist() == ((exact - x[0]) % 16 + x[0]).tolist()


def blocks_of_every_size(rows, length):
    random = np.random.default_rng(0)
    # Few digits make many ties.
    values = random.integers(-127, 128, (rows, length)) * 2.0 ** random.integers(-4, 1, length)
    values *= 2.0 ** np.linspace(-140, 120, rows).round()[:, None]
    values[1] = 0
    return values.astype(np.float32)


@pytest.mark.parametrize(
    ("element", "peer"),
    [
        ("f4E2M1FN", theirs.format_info_mxfp4_e2m1),
        ("f6E2M3FN", theirs.format_info_mxfp6_e2m3),
        ("f6E3M2FN", theirs.format_info_mxfp6_e3m2),
        ("f8E4M3FN", theirs.format_info_mxfp8_e4m3),
        ("f8E5M2", theirs.format_info_mxfp8_e5m2),
    ],
)
def test_mx_quantisation_agrees_with_gfloat(checker, element, peer):
    x = blocks_of_every_size(40, 75)
    text = f"""X: f32[40, 75]
S = block_scales(X, {element}, f8E8M0FNU)
Q = quantise(X, S, {element})
Y = dequantise(Q, S)"""
    (actual,) = computed(checker, text, X=x)
    for row, ours in zip(x.astype(np.float64), actual, strict=True):
        blocks = np.split(row, [32, 64])
        wanted = [gfloat.quantize_block(peer, each, gfloat.compute_scale_amax) for each in blocks]
        assert ours.tolist() == np.concatenate(wanted).tolist()


def test_nvfp4_quantisation_agrees_with_gfloats_rounding(checker):
    random = np.random.default_rng(0)
    x = (random.standard_normal((32, 30)) * 2.0 ** np.arange(-15, 15)).astype(np.float32)
    text = """X: f32[32, 30]
S = block_scales(X, f4E2M1FN, f8E4M3FN, axis=0)
Q = quantise(X, S, f4E2M1FN, axis=0)
Y = dequantise(Q, S, axis=0)"""
    largest = abs(x).reshape(2, 16, 30).max(axis=1).repeat(16, axis=0).astype(np.float64)
    scale = gfloat.round_ndarray(theirs.format_info_ocp_e4m3, largest / 6, sat=True)
    ratio = x / np.where(scale == 0, np.inf, scale)
    wanted = gfloat.round_ndarray(theirs.format_info_ocp_e2m1, ratio, sat=True) * scale
    assert computed(checker, text, X=x)[0].tolist() == wanted.tolist()


def test_block_statements_are_written_as_formulas_that_read_back():
    trace = parse("""X: bf16[2, 40]
S = block_scales(X, f4E2M1FN, f8E8M0FNU)
Q = quantise(X, S, f4E2M1FN)
Y = dequantise(Q, S)""")
    assert parse(write(trace.stages)).stages[0].program == trace.stages[0].program


def test_rsqrt(checker):
    (y,) = computed(checker, "x: f32[2]\ny[i:2] = rsqrt(x[i])", x=np.float32([4, 0]))
    assert y.tolist() == [0.5, np.inf]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("y = f4E2M1FN(7)", "7 is not a value of f4E2M1FN"),
        ("y = q[0] * 0.3", "0.3 is not a value of f4E2M1FN"),
        ("y = f6E2M3FN(nan)", "nan is not a value of f6E2M3FN"),
        ("y = s[0] * 0", "0 is not a value of f8E8M0FNU"),
        ("y = i4(8)", "8 is not a value of i4"),
        ("y = dequantise(q, s, block=16)", r"s is \[2\], but blocks of 16 .* need \[4\]"),
        ("y = dequantise(q, s, axis=1)", "has no axis 1"),
        ("y = dequantise(q, s, block=0)", "at least one element"),
        ("y = quantise(q, s, f32)", "and not f32"),
        ("y[i:64] = dequantise(q, s)", "makes a whole tensor"),
    ],
)
def test_a_wrong_statement_is_one_message(line, says):
    with pytest.raises(InputError, match=f"line 3: .*{says}"):
        parse(f"q: f4E2M1FN[64]\ns: f8E8M0FNU[2]\n{line}")


@pytest.mark.parametrize(
    ("element", "array", "says"),
    [
        (F4E2M1FN, np.float32([[1, 6], [0.3, 5]]), r"such as 0.3 at \[1, 0\]"),
        (F4E2M1FN, np.float32([0, np.nan]), r"such as nan at \[1\]"),
        (F4E2M1FN, np.uint8([15, 0x21]), r"33 at \[1\] is not a code of f4E2M1FN"),
        (F8E8M0FNU, np.float64([1, np.nan, 0]), r"such as 0.0 at \[2\]"),
        (I4, np.int8([-8, 8]), r"8 at \[1\] is not a value of i4"),
        (U4, np.int64([15, 16]), r"such as 16 at \[1\]"),
    ],
)
def test_an_input_that_a_format_cannot_hold_names_the_element(element, array, says):
    with pytest.raises(InputError, match=says):
        as_stored(array, element, "x")


@pytest.mark.parametrize("element", [*MX, I4, U4], ids=str)
def test_every_code_is_probed_and_survives_a_file_of_ml_dtypes(element, tmp_path):
    bits = edges.edge_bits(element, [], edges.SOME // 2)
    assert len(set(bits.tolist())) == 1 << element.bits
    dtype = {I4: ml_dtypes.int4, U4: ml_dtypes.uint4}.get(element) or exact_dtype(element)
    for array in (values := decode(bits, element), values.astype(dtype)):
        np.save(tmp_path / "x.npy", array)
        assert as_stored(load_array(tmp_path / "x.npy"), element, "x").tolist() == bits.tolist()


@pytest.mark.parametrize("limit", [None, 1, 15])
@pytest.mark.parametrize("element", [F8E8M0FNU, E4M3], ids=str)
def test_neighbouring_scales_differ_and_are_ordinary(element, limit):
    bits = np.zeros((3, 20, 30), np.uint8)
    scales.vary(bits, element, limit, [0])
    values = decode(bits, element)
    assert 1 / 8 <= values.min() < values.max() <= 15
    assert all(np.diff(values, axis=axis).all() for axis in range(3))


@pytest.mark.parametrize(
    ("stored", "scale", "block"),
    [("f8E8M0FNU", "{}", 32), ("u8", "bitcast(f8E8M0FNU, {})", 32), ("f8E4M3FN", "{}", 16)],
)
def test_the_wrong_blocks_scale_shows_and_another_order_passes(checker, stored, scale, block):
    def product(k, at):
        own = scale.format(f"S[i, {at}]")
        return f"y[i:4] = sum(f32(X[i, {k}]) * f32({own}) for k in range(64))"

    inputs = f"X: f4E2M1FN[4, 64]\nS: {stored}[4, {64 // block}]"
    right = product("k", f"k // {block}")
    wrong = second_stage(checker, inputs, right, product("k", f"min(k + 1, 63) // {block}"))
    assert wrong.status == "differs"
    program = program_of(f"{inputs}\n{right}")
    assert scales.block_scales(program.inputs, program) == {"S": E4M3 if block == 16 else F8E8M0FNU}
    backwards = product("63 - k", f"(63 - k) // {block}")
    assert second_stage(checker, inputs, right, backwards).status == "match"


@pytest.mark.parametrize("source", ["f32", "bf16"])
@pytest.mark.parametrize("tie", [0.25, 1.25, 2.5, 5])
def test_one_wrong_tie_shows_through_block_quantisation(checker, source, tie):
    inputs = f"X: {source}[2, 64]\nS = block_scales(X, f4E2M1FN, f8E8M0FNU)"
    ratio = "f32(X[i, k]) / f32(S[i, k // 32])"
    wrong = f"Q[i:2, k:64] = f4E2M1FN({tie * 1.01} if {ratio} == {tie} else {ratio})"
    assert second_stage(checker, inputs, "Q = quantise(X, S, f4E2M1FN)", wrong).status == "differs"


def test_an_unwritten_fp4_does_not_pass_for_the_lowest_value(checker):
    trace = parse("x: f32[4]\ny[i:4] = f4E2M1FN(-6 if x[i] == x[i] or i < 9 else x[i])")
    source = trace.stages[0]
    module = legalise(source.program)
    lines = [each for each in module.text.splitlines() if "store i8" not in each]
    silent = replace(module, text="\n".join(lines))
    result = checker.check(trace, trace.add(Stage.of("silent", silent, source=source), source))
    assert result.status == "differs"
    assert "never written" in result.reason
