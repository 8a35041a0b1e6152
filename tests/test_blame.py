"""Broken passes are blamed, and sound stages are not."""

import re
from dataclasses import dataclass, field, replace

import pytest

from kerneldbg.check.inputs import patterns
from kerneldbg.check.settings import Settings
from kerneldbg.check.verdict import Report
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir.loops import If, Store
from kerneldbg.ir.nodes import Const, Op, Read, cast, op, reads, select, transform
from kerneldbg.ir.numbers import F32, F64, U32
from kerneldbg.lower.base import Pass
from kerneldbg.lower.driver import lower
from kerneldbg.lower.pipeline import PLAIN, Pipeline
from kerneldbg.native.target import host
from kerneldbg.session.checker import Checker

MATMUL = "A: {0}[9, 64]\nB: {0}[64, 7]\nC[i:9, j:7] = sum(A[i, k] * B[k, j] for k in range(64))"
BLUR = "A: f32[{0}, {0}]\nC[i:{0}, j:{0}] = sum(A.pad(0, 1)[i, j + k%3 - 1] for k in range(90))"


@dataclass(frozen=True)
class Broken(Pass):
    name = "broken"
    change: object = field(repr=False)

    def apply(self, kernel):
        return self.change(kernel)


def on_values(rule):
    return Broken(lambda kernel: kernel.map_values(lambda value, _: transform(value, rule)))


def on_stores(rule):
    return Broken(
        lambda kernel: kernel.map_statements(lambda s: [rule(s) if isinstance(s, Store) else s])
    )


def with_pass(broken):
    return Pipeline((*PLAIN[:-2], broken, *PLAIN[-2:]))


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def report(checker, trace):
    return Report(trace, {stage: checker.check(trace, stage) for stage in trace.stages})


def blamed(checker, text, broken):
    trace = parse(text)
    for stage in lower(trace.stages[0], with_pass(broken), host()):
        trace.add(stage, trace.stages[-1])
        if stage.name == "broken":
            break
    found = report(checker, trace)
    assert {found[stage].status for stage in trace.stages[1:-1]} == {"match"}
    assert found.first_bad is trace.stages[-1]
    return found[found.first_bad]


def derivation(inputs, *stages):
    blocks = (
        f'with stage("s{number}"):\n' + "".join(f"    {line}\n" for line in body.split("; "))
        for number, body in enumerate(stages)
    )
    return parse("\n".join([*inputs.split("; "), *blocks]))


def subtracts(node):
    adds = isinstance(node, Op) and node.name == "add" and node.type.is_float
    return replace(node, name="sub") if adds else node


def test_a_wrong_operation(checker):
    result = blamed(checker, MATMUL.format("f32"), on_values(subtracts))
    assert result.witness.actual == -result.witness.expected


def test_only_the_border_of_a_large_output_is_wrong(checker):
    def clamps(node):
        if not (isinstance(node, Read) and node.mask):
            return node
        row, column = node.indexes
        return replace(node, mask=None, indexes=(row, op("min", op("max", column, 0), 2999)))

    text = BLUR.format(3000)
    result = blamed(checker, text, on_values(clamps))
    assert result.checked < result.total
    assert result.witness.index[1] in (0, 2999)


# One byte is too likely to be the poison by chance for the report to say anything of it.
@pytest.mark.parametrize(
    ("element", "remarks"),
    [("f32", ["(never written)"]), ("i32", ["(or never written)"]), ("i8", [])],
)
def test_an_element_is_never_written(checker, element, remarks):
    def skips(store):
        row, column = store.target.indexes
        return If(op("ne", 7 * row + column, 33), (store,))

    result = blamed(checker, MATMUL.format(element), on_stores(skips))
    assert (result.witness.index, result.mismatches) == ((4, 5), 1)
    assert re.findall(r"\([^(]*never written\)", result.reason) == remarks


def test_operands_lose_their_low_bits(checker):
    def truncates(node):
        if not isinstance(node, Read):
            return node
        return cast(cast(node, U32, "bitcast") & 0xFFFFE000, F32, "bitcast")

    assert "realistic" in blamed(checker, MATMUL.format("f32"), on_values(truncates)).reason


def test_a_double_passes_through_a_float(checker):
    narrows = on_stores(lambda store: replace(store, value=cast(cast(store.value, F32), F64)))
    assert blamed(checker, MATMUL.format("f64"), narrows).status == "differs"


def test_a_pass_that_raises(checker):
    result = blamed(checker, MATMUL.format("f32"), Broken(lambda _: 1 // 0))
    assert result.status == "crashed"
    assert "broken raised ZeroDivisionError" in result.reason


def spoils_one(store):
    """Only where the transposed read comes first, so that a sound stage seems to differ."""
    row, column = store.target.indexes
    if reads(store.value)[0].indexes != (column, row):
        return store
    value = select(op("eq", 1000 * row + column, 123_457), Const(F32, 0.5), store.value)
    return replace(store, value=value)


@pytest.mark.parametrize(
    ("size", "broken"),
    [
        (9, on_values(subtracts)),
        (1000, on_values(subtracts)),
        (9, Broken(lambda _: 1 // 0)),
        (1000, on_stores(spoils_one)),
    ],
)
def test_a_fault_of_our_pipeline_is_not_the_users(checker, monkeypatch, size, broken):
    monkeypatch.setattr(checker, "settings", Settings(pipeline=with_pass(broken)))
    head = f"C[i:{size}, j:{size}] = "
    sound = [head + "A[i, j] + A[j, i]", head + "A[j, i] + A[i, j]"]
    trace = derivation(f"A: f32[{size}, {size}]", *sound, head + "A[i, j] + A[i, j]")
    found = report(checker, trace)
    assert [found[stage].status for stage in trace.stages] == ["reference", "match", "differs"]
    assert any("own pipeline fails" in each for each in found.findings)


def test_one_wrong_element_among_a_million(checker):
    head = "C[i:1000, j:1000] = "
    stages = head + "A[i, j]", head + "A[j, i] if 1000*i + j == 123457 else A[i, j]"
    trace = derivation("A: f32[1000, 1000]", *stages)
    result = checker.check(trace, trace.stages[1])
    assert (result.witness.index, result.mismatches, result.checked) == ((123, 457), 1, 10**6)


SOUND = {
    "split sum": (
        "A: f32[5, 4096]",
        "C[i:5] = sum(A[i, k] * A[i, k] for k in range(4096))",
        "P[i:5, p:64] = sum(A[i, 64*k + p] * A[i, 64*k + p] for k in range(64)); "
        "C[i:5] = sum(P[i, p] for p in range(64))",
    ),
    "matrix chain": (
        "A: f32[9, 33]; B: f32[33, 17]; V: f32[17]",
        "T[i:9, j:17] = sum(A[i, k] * B[k, j] for k in range(33)); "
        "C[i:9] = sum(T[i, j] * V[j] for j in range(17))",
        "T[k:33] = sum(B[k, j] * V[j] for j in range(17)); "
        "C[i:9] = sum(A[i, k] * T[k] for k in range(33))",
    ),
    "softmax": (
        "A: f32[7, 50]",
        "M[i:7] = max(A[i, k] for k in range(50)); "
        "S[i:7] = sum(exp(A[i, 49 - k] - M[i]) for k in range(50)); "
        "C[i:7, j:50] = exp(A[i, j] - M[i]) / S[i]",
        "M[i:7] = max(A[i, k] for k in range(50)); E[i:7, j:50] = exp(A[i, j] - M[i]); "
        "S[i:7] = sum(E[i, k] for k in range(50)); C[i:7, j:50] = E[i, j] * (1 / S[i])",
    ),
    "mean": (
        "A: f32[7, 48]",
        "C[i:7] = sum(A[i, k] for k in range(48)) / 48",
        "C[i:7] = sum(A[i, 47 - k] / 48 for k in range(48))",
    ),
    "distributed product": (
        "A: f32[99]; B: f32[99]; V: f32[99]",
        "C[i:99] = (A[i] + B[i]) * V[i]",
        "C[i:99] = fma(A[i], V[i], B[i] * V[i])",
    ),
    "reassociated sum": (
        "A: f32[900, 900]; B: f32[900]; V: f32[900]",
        "C[i:900, j:900] = (A[i, j] + B[i]) + V[j]",
        "C[i:900, j:900] = A[i, j] + (B[i] + V[j])",
    ),
    "sigmoid": (
        "A: f32[99]",
        "C[i:99] = 1 / (1 + exp(-A[i]))",
        "C[i:99] = exp(min(A[i], 0)) / (1 + exp(-abs(A[i])))",
    ),
    "terms in the padding": (
        "A: f32[20]; W: f32[3]",
        "C[i:20] = sum(A.pad(1)[i + k - 1] * W[k] for k in range(3))",
        "C[i:20] = sum(A.pad(2)[i + k - 1] * W.pad(1)[k] for k in range(-1, 4))",
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_rewrite_raises_no_alarm_either_way(checker, name):
    inputs, *stages = SOUND[name]
    for order in (stages, stages[::-1]):
        trace = derivation(inputs, *order)
        result = checker.check(trace, trace.stages[1])
        assert (result.status, result.findings) == ("match", ()), result.reason


MASKED = "S[i:8, j:8] = A[i, j] + (0.0 if j <= i else -1e9); "


def layers(count, layer):
    steps = (layer.format(f"T{n}", f"T{n + 1}") for n in range(count))
    return "; ".join(["T0[i:8, j:8] = A[i, j]", *steps, f"R[i:8, j:8] = T{count}[i, j]"])


# Kernels in which a careless bound on honest error would allow any value.
MAGNIFYING = {
    "masked softmax": MASKED
    + "M[i:8] = max(S[i, k] for k in range(8)); R[i:8, j:8] = exp(S[i, j] - M[i])",
    "masked sort": MASKED + "T = sort(S); R[i:8, j:8] = exp(T[i, j])",
    "deep network": layers(
        16, "{1}[i:8, j:8] = sum(abs({0}[i, k]) * A[k, j] for k in range(8)) / 3"
    ),
}


@pytest.mark.parametrize("name", MAGNIFYING)
def test_the_bound_stays_small_enough_to_catch_a_fault(checker, name):
    results = ("R[i, j]", "R[i, j] / 3 * 3", "R[i, j] * 1.02")
    trace = derivation("A: f32[8, 8]", *(f"{MAGNIFYING[name]}; C[i:8, j:8] = {r}" for r in results))
    assert [checker.check(trace, each).status for each in trace.stages[1:]] == ["match", "differs"]


def test_a_reference_that_magnifies_rounding_gives_no_match(checker):
    start = "T0[i:8, j:8] = abs(sin(A[i, j]))"
    steps = ("3.9 * {0}[i, j] * (1 - {0}[i, j])", "3.9 * ({0}[i, j] - {0}[i, j] * {0}[i, j])")
    plain, other = (
        layers(60, "{1}[i:8, j:8] = " + each).replace("T0[i:8, j:8] = A[i, j]", start)
        for each in steps
    )
    trace = derivation("A: f32[8, 8]", plain, other)
    result = checker.check(trace, trace.stages[1])
    assert result.status == "not_run"
    assert "magnifies rounding" in result.reason


def test_a_mask_excuses_no_error_in_code_without_a_formula(cli, tmp_path):
    for name in ("fadd", "fsub"):
        (tmp_path / f"{name}.ll").write_text(
            "define float @f(float %a, float %b) {\n"
            f"  %s = {name} reassoc float %a, %b\n"
            "  %c = fcmp olt float %a, 0.0\n"
            "  %r = select i1 %c, float 0xC630000000000000, float %s\n"
            "  ret float %r\n}\n"
        )
    assert cli("check", tmp_path / "fadd.ll", "--against", tmp_path / "fsub.ll").exit_code == 1


def test_a_read_beyond_the_padding_is_invalid_with_its_index(checker):
    trace = derivation("A: f32[8]", "C[i:8] = A[i]", "C[i:8] = A.pad(1)[i + 2]")
    result = checker.check(trace, trace.stages[1])
    assert result.status == "invalid"
    assert "A[9] at i=7" in result.reason


def test_inputs_that_could_not_be_made_are_not_skipped_afterwards(checker, monkeypatch):
    trace = derivation("A: f64[8]", "C[i:8] = A[i]", "C[i:8] = A[i] if A[i] != 77 else 0")

    def exhausted(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(patterns, "patterned", exhausted)
        assert checker.check(trace, trace.stages[1]).status == "not_run"
    assert checker.check(trace, trace.stages[1]).status == "differs"
