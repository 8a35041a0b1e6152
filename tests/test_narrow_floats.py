"""Compiled conversions against ml_dtypes, and each fault that a real compiler has shipped."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest

from kerneldbg.check.inputs import edges
from kerneldbg.check.settings import Settings
from kerneldbg.check.verdict import Report
from kerneldbg.evaluate.arrays import decode, encode
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir.loops import Assign
from kerneldbg.ir.nodes import Var, op, select
from kerneldbg.ir.numbers import BF16, F16, F32, F64, FORMATS, FP8, MX, U32
from kerneldbg.lower.driver import run_passes
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native.shared import SharedArray, exact_dtype, storage_dtype
from kerneldbg.native.target import host
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage
from random_kernels import program_of

NARROW = [*FP8, *MX, F16, BF16]


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def converter(checker, source, formula, count):
    """Runs both the plain code and that of the whole pipeline, vectors and O3 included."""
    program = program_of(f"x: {source}[{count}]\ny[i:{count}] = {formula}")
    given, result = SharedArray(source, (count,)), SharedArray(program["y"].type, (count,))
    modules = {False: legalise(program), True: Pipeline().compile(program)}

    def convert(bits, optimised):
        given.array[0] = bits
        checker.runner.run(modules[optimised], {"x": given, "y": result}, optimised=optimised)
        return result.array[0]

    return convert


def assert_same_bits(actual, expected, element):
    unsigned = f"u{element.size}"
    both_nan = np.isnan(decode(actual, element)) & np.isnan(decode(expected, element))
    assert (
        np.flatnonzero((actual.view(unsigned) != expected.view(unsigned)) & ~both_nan).tolist()
        == []
    )


@pytest.mark.parametrize("narrow", NARROW, ids=str)
def test_every_code_extends_as_in_ml_dtypes(checker, narrow):
    codes = np.arange(1 << narrow.bits, dtype=storage_dtype(narrow))
    expected = codes.view(exact_dtype(narrow)).astype(np.float32)
    convert = converter(checker, narrow, "f32(x[i])", len(codes))
    for optimised in (False, True):
        assert_same_bits(convert(codes, optimised), expected, F32)
    assert_same_bits(np.array([narrow.decode(int(c)) for c in codes], np.float32), expected, F32)


@pytest.mark.parametrize("wide", [F32, F64], ids=str)
@pytest.mark.parametrize("narrow", NARROW, ids=str)
def test_truncation_agrees_on_both_sides_of_every_boundary(checker, narrow, wide):
    values = edges.edge_bits(wide, [narrow], edges.MOST)
    assert len(values) > 5 << narrow.bits
    for saturate, formula in enumerate([f"{narrow}(x[i])", f"saturate({narrow}, x[i])"]):
        expected = encode(values, narrow, bool(saturate))
        convert = converter(checker, wide, formula, len(values))
        for optimised in (False, True):
            assert_same_bits(convert(values, optimised), expected, narrow)
        some = slice(None, None, len(values) // 1500 + 1)
        own = [narrow.encode(value, bool(saturate)) for value in values[some].tolist()]
        assert_same_bits(np.array(own, expected.dtype), expected[some], narrow)


@pytest.mark.slow
@pytest.mark.parametrize("narrow", FP8[:4], ids=str)
def test_every_f32_truncates_as_in_ml_dtypes(checker, narrow):
    count = 1 << 24
    convert = converter(checker, F32, f"{narrow}(x[i])", count)
    canonical = encode(
        np.nan_to_num(
            decode(np.arange(256, dtype=np.uint8), narrow),
            nan=np.nan,
            posinf=np.inf,
            neginf=-np.inf,
        ),
        narrow,
    )
    canonical[np.isnan(decode(canonical, narrow))] = narrow.nan_code
    for start in range(0, 1 << 32, count):
        values = (np.arange(count, dtype=np.uint32) + np.uint32(start)).view(np.float32)
        assert np.array_equal(canonical[convert(values, True)], canonical[encode(values, narrow)])


@dataclass
class Plant:
    """Replaces one named step of the expansion, as a careless compiler would have written it."""

    source: str
    target: str
    step: str
    change: object
    says: str


def var(name):
    return Var(U32, name)


CODE, MAGNITUDE, NORMAL, FINITE = map(var, ("code", "magnitude", "normal", "finite"))
PLANTS = [
    Plant(
        "f8E4M3FN",
        "f32",
        "unsigned",
        lambda _: select(op("eq", CODE, 0x7F), 0x7FC00000, FINITE),
        "does not mask the sign",
    ),
    Plant(
        "f32",
        "f8E4M3FNUZ",
        "tiny",
        lambda steps: steps & 7,
        "magnitudes in [0.00732421875, 0.0078125)",
    ),
    Plant("f32", "f8E4M3FNUZ", "tiny", lambda steps: steps & 7, "carry from subnormal to normal"),
    Plant("f8E4M3FN", "f32", "unsigned", lambda _: FINITE, "NaN codes are decoded as numbers"),
    Plant(
        "f8E5M2",
        "f32",
        "unsigned",
        lambda _: FINITE,
        "NaN and infinity codes are decoded as numbers",
    ),
    Plant(
        "f32",
        "f8E5M2FNUZ",
        "unsigned",
        lambda code: select(op("eq", code, 0), var("sign"), code),
        "negative underflow",
    ),
    Plant(
        "f32",
        "f8E4M3",
        "tiny",
        lambda _: select(op("eq", MAGNITUDE, 0), 0, NORMAL & 0x7F),
        "all below the normal range of f8E4M3",
    ),
    Plant("f8E5M2", "f32", "finite", lambda _: NORMAL, "zero and subnormals are decoded as normal"),
    Plant("f8E4M3FNUZ", "f32", "tiny", lambda tiny: tiny * 0, "flushed"),
    Plant(
        "f32",
        "f8E4M3FN",
        "normal",
        lambda _: var("rebiased") + 0x80000 >> 20,
        "ties go away from zero",
    ),
    Plant("f32", "f8E4M3FN", "clamped", lambda _: op("min", FINITE, 0x7E), "saturates on overflow"),
    Plant("f32", "bf16", "normal", lambda code: code & 0x7F | MAGNITUDE >> 16 & 0x7F80, "bf16"),
]


def planted(checker, text, step, change):
    trace = parse(text)
    source = trace.stages[0]
    pipeline = Pipeline.parse("materialise,generate-loops,expand-conversions,emit-llvm")
    kernel = next(
        s for s in run_passes(source, pipeline, host()) if s.name == "expand-conversions"
    ).build()

    def plant(statement):
        chosen = isinstance(statement, Assign) and statement.target.name == step
        return [replace(statement, value=change(statement.value)) if chosen else statement]

    stage = trace.add(Stage.of("planted", kernel.map_statements(plant), source=source), source)
    return checker.check(trace, stage)


@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.says)
def test_a_planted_fault_is_caught_and_named(checker, plant):
    count = 4 if plant.target != "bf16" else 4096
    text = f"x: {plant.source}[{count}]\ny[i:{count}] = {plant.target}(x[i])"
    result = planted(checker, text, plant.step, plant.change)
    assert result.status == "differs"
    assert plant.says in " ".join(result.findings)


def test_one_wrong_code_shows_through_a_large_matmul(checker):
    text = """
A: f8E4M3FN[700, 900]
B: f8E4M3FN[600, 900]
C[i:700, j:600] = sum(f32(A[i, k]) * f32(B[j, k]) for k in range(900))"""
    result = planted(checker, text, PLANTS[0].step, PLANTS[0].change)
    assert "for A = 0xFF (nan)" in result.reason
    assert list(result.wrong_codes[FORMATS["f8E4M3FN"]]) == [0xFF]


@pytest.mark.parametrize(
    ("source", "right", "wrong", "says"),
    [
        ("f64", "f8E4M3FN(x[i])", "f8E4M3FN(f32(x[i]))", "rounds twice, through f32"),
        ("f32", "f8E5M2(x[i])", "f8E5M2(f16(x[i]))", "rounds twice, through f16"),
        ("f32", "saturate(f8E4M3FN, x[i])", "f8E4M3FN(x[i])", "does not saturate"),
        (
            "f32",
            "bf16(x[i])",
            "bitcast(bf16, u16(bitcast(u32, x[i]) >> 16)) if x[i] == x[i] else nan",
            "towards zero",
        ),
        ("f8E4M3FNUZ", "f32(x[i]) * 3", "f32(bitcast(f8E4M3FN, x[i])) * 3", "is read as f8E4M3FN"),
        (
            "f32",
            "f32(f8E4M3FN(x[i] * 2)) / 2",
            "f32(saturate(f8E4M3FN, x[i] * 2)) / 2",
            "saturates",
        ),
    ],
)
def test_a_users_wrong_conversion_is_diagnosed(checker, source, right, wrong, says):
    trace = parse(
        f"x: {source}[512]\n"
        + "".join(f'with stage("s"):\n y[i:512] = {each}\n' for each in (right, wrong))
    )
    report = Report(trace, {stage: checker.check(trace, stage) for stage in trace.stages})
    assert report.first_bad is trace.stages[1]
    assert says in " ".join(report.findings)


@pytest.mark.parametrize("narrow", ["bf16", "f16", "f8E5M2"])
def test_arithmetic_in_a_narrow_format_matches_the_reference(checker, narrow):
    trace = parse(f"""
A: {narrow}[5, 40]
N: i32[5]
S[i:5] = sum(A[i, k] * A[i, 39 - k] for k in range(40))
C[i:5] = max(S[i], {narrow}(N[i] % 9)) - max(A[i, k] for k in range(40))""")
    source = trace.stages[0]
    stage = trace.add(Stage.of("plain", legalise(source.program), source=source), source)
    assert checker.check(trace, stage).status == "match"


def test_wrong_codes_of_an_intermediate_are_marked(checker):
    text = "x: f32[64]\ny[i:64] = f32(f8E4M3FNUZ(x[i]))"
    result = planted(checker, text, "tiny", lambda steps: steps & 7)
    assert sorted(result.wrong_codes[FORMATS["f8E4M3FNUZ"]]) == [0x08, 0x88]


@pytest.mark.parametrize("code", [0, 1, 0x7FFFFF, 0x3F800000, 0x3F800001, 0x7F7FFFFE])
def test_f32_rounds_on_the_cpu_as_it_does_by_its_code(code):
    tie = (F32.decode(code) + F32.decode(code + 1)) / 2
    for value in (tie, -tie, math.nextafter(tie, 0), math.nextafter(tie, math.inf), 2 * tie):
        assert repr(F32.round(value)) == repr(F32.decode(F32.encode(value)))
