"""The tree of an element of compiled code, and the culprit of loops and of LLVM IR."""

import math

import pytest

from kerneldbg.analyse.explain.tree import CONSTANT, CUT, INPUT, STORED, UNWRITTEN
from kerneldbg.cli import opening
from kerneldbg.errors import CancelledError, NotRunnableError
from kerneldbg.instrument.tracing.run import Limits
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.session.tracing import traced
from kerneldbg.trace.stage import Stage

MATMUL = """\
func.func @matmul(%a: memref<4x6xf32>, %b: memref<6x5xf32>, %c: memref<4x5xf32>) {
  %scale = arith.constant 2.0 : f32
  affine.for %k = 0 to 6 {
    affine.for %i = 0 to 4 {
      affine.for %j = 0 to 5 {
        %x = affine.load %a[%i, %k] : memref<4x6xf32>
        %y = affine.load %b[%k, %j] : memref<6x5xf32>
        %old = affine.load %c[%i, %j] : memref<4x5xf32>
        %product = arith.mulf %x, %y : f32 loc("model.py":12:1)
        %scaled = arith.mulf %product, %scale : f32
        %new = arith.addf %old, %scaled : f32
        affine.store %new, %c[%i, %j] : memref<4x5xf32>
      }
    }
  }
  return
}
"""
NARROW = """\
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>) {
  affine.for %i = 0 to 4 {
    %wide = affine.load %x[%i] : memref<4xf32>
    %narrow = arith.truncf %wide : f32 to f8E5M2
    %again = arith.extf %narrow : f8E5M2 to f32
    affine.store %again, %y[%i] : memref<4xf32>
  }
  return
}
"""
# Each writes to %y, from the eight floats of %x.
ROUTES = {
    "shuffle": (
        """%v = load <4 x float>, ptr %x, align 4
        %s = shufflevector <4 x float> %v, <4 x float> poison, <2 x i32> <i32 3, i32 1>
        %n = fneg <2 x float> %s
        store <2 x float> %n, ptr %y, align 4""",
        ["neg(x[3])", "neg(x[1])", UNWRITTEN],
    ),
    "two floats as one integer": (
        """%v = load i64, ptr %x
        %cell = alloca i64
        store i64 %v, ptr %cell
        %w = load i64, ptr %cell
        %pair = bitcast i64 %w to <2 x float>
        %second = extractelement <2 x float> %pair, i32 1
        store float %second, ptr %y
        %rest = getelementptr float, ptr %y, i64 1
        store i64 %w, ptr %rest, align 4""",
        ["x[1]", "x[0]", "x[1]"],
    ),
    "overlapping move": (
        """call void @llvm.memset.p0.i64(ptr %y, i8 0, i64 32, i1 false)
        call void @llvm.memcpy.p0.p0.i64(ptr %y, ptr %x, i64 4, i1 false)
        %to = getelementptr float, ptr %y, i64 1
        call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %y, i64 8, i1 false)""",
        ["x[0]", "x[0]", "0.0"],
    ),
    "masked load": (
        """%v = call <2 x float> @llvm.masked.load.v2f32.p0(ptr %x, <2 x i1> <i1 0, i1 1>,
            <2 x float> splat (float 7.0))
        store <2 x float> %v, ptr %y, align 4""",
        ["7.0", "x[1]"],
    ),
    "reduction, call and phi": (
        """%v = load <2 x float>, ptr %x, align 4
        %sum = call float @llvm.vector.reduce.fadd.v2f32(float 1.0, <2 x float> %v)
        br label %next
        next:
        %same = phi float [ %sum, %start ]
        %result = call float @halved(float %same)
        store float %result, ptr %y""",
        ["mul(add(1.0, x[0], x[1]), 0.5)"],
    ),
}
AROUND = """\
define internal float @halved(float %n) {{
  %half = fmul float %n, 0.5
  ret float %half
}}
define void @f(ptr %x, ptr %y) {{
start:
{}
  ret void
}}
"""


@pytest.fixture(scope="module")
def session():
    with opening.new_session({}) as session:
        yield session


@pytest.fixture
def opened(session, tmp_path):
    def open_(*texts, suffix=".mlir"):
        paths = [tmp_path / f"{n}{suffix}" for n in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        options = {"against": "".join(map(str, paths[1:]))}
        return opening.open_traces(session, [str(paths[0])], options)[0]

    return open_


def tree_of(session, trace, position, **limits):
    stage = trace.stages[0]
    judge = session.checker.judge(trace, stage)
    inputs = next(each for each in judge.inputs.sets() if each.kind == "realistic")
    output = judge.reference.outputs[0].name
    return traced(session.checker, trace, stage, inputs, output, position, Limits(**limits))


def spelled(node):
    if node.op == STORED:
        return spelled(node.operands[0])
    if node.op in (INPUT, CONSTANT):
        return str(node.element if node.op == INPUT else node.value)
    return f"{node.op}({', '.join(map(spelled, node.operands))})" if node.operands else node.op


@pytest.mark.parametrize("window", [1 << 22, 100])
def test_an_element_has_each_of_its_terms_however_the_log_is_cut_up(session, opened, window):
    root = tree_of(session, opened(MATMUL), 13, window=window)
    expected = "c[2, 3]"
    for k in range(6):
        expected = f"add({expected}, mul(mul(a[2, {k}], b[{k}, 3]), 2.0))"
    assert spelled(root) == expected
    assert {each.line for each in root.walk() if each.op == "mul"} == {9, 10}
    for node in (each for each in root.walk() if each.op in ("add", "mul")):
        exact = {"add": sum, "mul": math.prod}[node.op](each.value for each in node.operands)
        assert node.value == node.type.round(exact)


@pytest.mark.parametrize("route", ROUTES)
def test_a_value_is_followed_however_it_travels(tmp_path, route):
    body, expected = ROUTES[route]
    (path := tmp_path / "f.ll").write_text(AROUND.format(body))
    with opening.new_session({"arg": ("x=f32[8]", "y=out:f32[8]")}) as session:
        trace = opening.open_traces(session, [str(path)], {})[0]
        assert [spelled(tree_of(session, trace, n)) for n in range(len(expected))] == expected


def test_a_narrow_conversion_is_one_cast(session, opened):
    root = tree_of(session, opened(NARROW), 1)
    assert spelled(root) == "cast(cast(x[1]))"
    assert [str(each.type) for each in root.walk() if each.op == "cast"] == ["f8E5M2", "f32"]


def test_it_says_where_it_was_cut(session, opened):
    trace = opened(MATMUL)
    cuts = {each.remark for each in tree_of(session, trace, 0, kept=10).walk() if each.op == CUT}
    assert cuts == {"tracing stopped after 10 steps back"}
    with pytest.raises(NotRunnableError, match="more than 50 numbers"):
        tree_of(session, trace, 0, events=50)


def test_it_can_be_cancelled(session, opened):
    tree_of(session, trace := opened(MATMUL), 0)
    session.checker.runner.cancel.set()
    with pytest.raises(CancelledError):
        tree_of(session, trace, 1)
    session.checker.runner.cancel.clear()


def test_an_element_is_traced_once_for_its_culprit_and_its_explanation(session, opened):
    first = tree_of(session, trace := opened(MATMUL), 0)
    assert tree_of(session, trace, 1) is not first
    assert tree_of(session, trace, 0) is first


@pytest.mark.parametrize(
    ("old", "new", "line", "op", "source"),
    [
        ("mulf %x", "addf %x", 9, "arith.addf", "model.py:12"),
        ("2.0", "3.0", 2, "arith.constant", ""),
        ("%a[%i, %k]", "%a[0, %k]", 6, "affine.load", ""),
        ("0 to 6", "0 to 5", 3, "affine.for", ""),
    ],
)
def test_the_culprit_of_a_nest(session, opened, old, new, line, op, source):
    culprit = session.culprit(opened(MATMUL, MATMUL.replace(old, new)))
    assert (culprit.line, culprit.op, culprit.source) == (line, op, source)
    assert (culprit.within.line, culprit.within.op) == (12, "affine.store")


def test_the_trees_find_the_culprit_where_every_line_changed(session, opened):
    tiled = MATMUL.replace("%", "%new_").replace("mulf %new_x", "addf %new_x")
    assert session.culprit(opened(MATMUL, tiled)).value == "%new_product"


def test_the_culprit_of_a_crash_is_what_leads_outside_the_buffer(session, opened):
    culprit = session.culprit(opened(NARROW, NARROW.replace("0 to 4", "0 to 4000")))
    assert (culprit.line, culprit.witness) == (2, None)
    assert culprit.within.op == "affine.store"


def test_our_own_lowering_reads_what_its_expression_reads(session, opened):
    text = """\
A: f32[5, 3]
with stage("plain"):
    C[i:3] = sum(A[k, i] * A[k, 0] for k in range(5))
    return C
"""
    trace = opened(text, suffix=".kd")
    source = trace.stages[0]
    inputs = next(session.checker.judge(trace, source).inputs.sets())
    lowered = Stage.of("llvm", Pipeline().compile(source.build()), source=source)
    trace.add(lowered, source)
    root = traced(session.checker, trace, lowered, inputs, "C", 2)
    reads = {each.element.at for each in root.walk() if each.op == INPUT}
    assert reads == {(k, i) for k in range(5) for i in (0, 2)}


def test_an_argument_that_is_added_twice_blames_the_addition(session, opened):
    once = """\
func.func @f(%x: memref<4xf32>, %step: f32) {
  affine.for %i = 0 to 4 {
    %old = affine.load %x[%i] : memref<4xf32>
    %new = arith.addf %old, %step : f32
    affine.store %new, %x[%i] : memref<4xf32>
  }
  return
}
"""
    twice = once.replace("%new = ", "%half = arith.addf %old, %step : f32\n    %new = ")
    twice = twice.replace("%new = arith.addf %old", "%new = arith.addf %half").replace("%i", "%j")
    assert session.culprit(opened(once, twice)).op == "arith.addf"
