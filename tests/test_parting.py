"""Where two trees part, and the sentence that says so."""

import random

import numpy as np
import pytest

import kerneldbg
from kerneldbg.analyse.explain.folding import rows
from kerneldbg.analyse.explain.formulas import Formula
from kerneldbg.analyse.explain.parting import part
from kerneldbg.analyse.explain.tree import CONSTANT, CUT, INPUT, STORED, Element, Tree
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.numbers import F32
from kerneldbg.session import Session
from kerneldbg.session.explaining import explain

HEAD = "A: f32[4, 8]\nB: f32[4, 8]\n"
# Forms that may replace one another. The last is no identity of rational functions.
FORMS = [
    ("({x} + {y})", "({y} + {x})"),
    ("({x} * {y} + B[i, j])", "fma({y}, {x}, B[i, j])"),
    ("({x} * ({y} + 2.0))", "({x} * {y} + {x} + {x})"),
    ("({x} / (2.0 + tanh({y})))", "({x} * (1.0 / (tanh({y}) + 2.0)))"),
    ("max({x}, max({y}, 0.5))", "max(max(0.5, {y}), {x})"),
    ("({x} - {y})", "(-{y} + {x})"),
    ("(relu({x}) + {y})", "(max({x}, 0.0) + {y})"),
]
SUMS = (
    "sum(A[i, k] * B[i, k] for k in range(8))",
    "sum(B.pad(0, 2)[i, 9 - k] * A.pad(0, 2)[i, 9 - k] for k in range(10))",
)


def twins(draw, depth, forms=FORMS):
    if not depth:
        return draw.choice([SUMS, ("A[i, j]",) * 2, ("B[i, 7 - j]",) * 2])
    form, xs, ys = draw.choice(forms), twins(draw, depth - 1, forms), twins(draw, depth - 1, forms)
    return [each.format(x=x, y=y) for each, x, y in zip(form, xs, ys, strict=True)]


def text(*formulas):
    blocks = (f'with stage("s{n}"):\n C[i:4, j:8] = {each}\n' for n, each in enumerate(formulas))
    return HEAD + "".join(blocks)


def parted(before, after, at=11):
    values = np.random.default_rng(0).standard_normal((2, 1, 4, 8), np.float32)
    trees = []
    for stage in kerneldbg.parse(text(before, after)):
        evaluator = Evaluator(stage.program, dict(zip("AB", values, strict=True)))
        names = {name: name for name in stage.program.names}
        trees.append(Formula(evaluator, "C", names, has_lines=False).tree(at))
    return part(*trees)


@pytest.fixture(scope="module")
def session():
    with Session() as opened:
        yield opened


@pytest.mark.parametrize("seed", range(5))
def test_a_matching_stage_is_never_given_a_cause(session, tmp_path, seed):
    draw = random.Random(seed)
    (path := tmp_path / "pair.kd").write_text(text(*twins(draw, 2)))
    (trace,) = session.open([str(path)])
    assert session.result(trace, trace.last).status == "match"
    for _ in range(3):
        found = explain(session, trace, trace.last, (draw.randrange(4), draw.randrange(8)))
        assert not found.patterns
        assert not (found.lineup and found.lineup.rows)
        assert not any(row.parts for row in found.after.tree)


def test_parting_sees_only_rounding_in_what_may_change():
    for seed in range(30):
        found = parted(*twins(random.Random(seed), 2, FORMS[:-1]))
        assert not (found and found.cause) or found.cause.name.startswith("rounding"), seed


@pytest.mark.parametrize(
    ("right", "wrong", "name", "words"),
    [
        (
            "A[0, j]",
            "A[2, j]",
            "read from elsewhere",
            "A[0, 3] where this stage reads A[2, 3]",
        ),
        ("A[0, j]", "A.pad(1, 0)[-1, j]", "padding", "padding's zero in place of A[0, 3]"),
        ("A[0, j] + B[0, 0]", "A[0, j]", "one dropped term", "adds B[0, 0]"),
        ("A[0, j] + B[0, 0]", "B[0, 0] + A[0, j] + B[0, 0]", "counted twice", "B[0, 0] twice"),
        ("A[0, j] + B[0, 0]", "A[0, j] - B[0, 0]", "different function", "subtracts B[0, 0]"),
        ("A[0, j] * B[0, 0]", "A[0, j] + B[0, 0]", "different function", "A[0, 3] × B[0, 0]"),
        ("max(A[0, j], 9.0)", "min(A[0, j], 9.0)", "different function", "min(A[0, 3], 9)"),
        ("sin(A[0, j])", "cos(A[0, j])", "different function", "cos(A[0, 3])"),
        ("A[0, j] * 3.0", "A[0, j] * 5.0", "different constant", "the constant 5"),
        ("f32(bf16(A[0, j]))", "A[0, j]", "rounding gone", "rounds A[0, 3] to bf16"),
        ("A[0, j] + 12582912.0 - 12582912.0", "A[0, j]", "rounding gone", "+ 12582912 to f32"),
    ],
)
def test_a_fault_is_named_among_changes_that_are_allowed(right, wrong, name, words):
    for seed in range(4):
        around = twins(random.Random(seed), 1)
        old, new = (f"atan({f}) * 4.0 + {e}" for f, e in zip((right, wrong), around, strict=True))
        cause = parted(old, new).cause
        assert (cause.name, words in cause.text) == (name, True), (seed, cause)


def leaf(name, at, value):
    return Tree(INPUT, value, F32, element=Element(name, (at,)))


def chain(terms):
    total = Tree(CONSTANT, 0.0, F32)
    for term in terms:
        total = Tree("add", total.value + term.value, F32, (total, term))
        total = Tree(STORED, total.value, F32, (total,), 7, Element("total", (0,)))
    return total


def test_a_long_sum_in_lanes_is_folded_at_its_missing_term():
    terms = [leaf("x", n, float(n + 1)) for n in range(2000)]
    before, after = chain(terms), chain([chain(terms[lane:-1:4]) for lane in range(4)])
    found = part(before, after)
    assert (found.cause.name, found.before) == ("one dropped term", terms[-1])
    shown = rows(before, found.before)
    assert len(shown) < 6
    assert [row.text for row in shown if row.parts] == ["x[1999]"]


def test_a_run_of_copies_is_folded_but_not_past_the_parting():
    copies = [leaf("x", 0, 2.0)]
    for n in range(16):
        copies.append(Tree(STORED, 2.0, F32, (copies[-1],), element=Element("t", (n,))))
    root = copies[-1]
    assert [row.text for row in rows(root, root)] == ["t[15]  after 14 copies", "t[0]", "x[0]"]
    assert [row.text for row in rows(root, copies[8]) if row.parts] == ["t[7]  after 6 copies"]


def test_a_read_that_comes_before_its_write():
    x, y = leaf("x", 0, 2.0), leaf("y", 0, 3.0)
    early = chain([x])
    early.overwritten = chain([x, y])
    before, after = (Tree("neg", -e.value, F32, (e,)) for e in (chain([y, x]), early))
    cause = part(*(Tree("abs", -e.value, F32, (e,)) for e in (before, after))).cause
    assert cause.name == "read before write"
    assert "total[0] while it holds 2, before the write on line 7" in cause.text


def test_a_tree_that_was_cut_blames_no_term():
    terms = [leaf("x", n, float(n + 1)) for n in range(9)]
    assert not part(chain(terms), chain([Tree(CUT, 99.0, F32), *terms[5:]])).cause


def test_an_overflow_is_not_put_down_to_an_element_of_its_row():
    head = "X: f8E4M3FN[4, 32]\n"
    tail = " Z[i:4] = sum(E[i, k] for k in range(32))\n Y[i:4, j:32] = E[i, j] / Z[i]\n"
    safe = (
        " M[i:4] = max(f32(X[i, k]) for k in range(32))\n E[i:4, j:32] = exp(f32(X[i, j]) - M[i])\n"
    )
    bare = " E[i:4, j:32] = exp(f32(X[i, j]) * 1.0)\n"
    stages = f'with stage("safe"):\n{safe}{tail}with stage("bare"):\n{bare}{tail}'
    trace = kerneldbg.parse(head + stages)
    report = trace.check()
    assert "Overflow: in stage 1, exp(" in report.explanation
    assert not any(words in str(report) for words in ("conversion", "for X =", "edge values"))
    assert "Overflow" in trace.explain()


@pytest.mark.parametrize(
    ("path", "source", "words"),
    [
        ("mlir/fusion_in_place.log", "mlir/fusion_in_place.mlir", "adds step twice"),
        ("mlir/fusion_padding.log", None, "reads the padding's zero in place of"),
        ("xla/rounding", None, "Rounding gone"),
    ],
)
def test_real_faults(cli, corpus, path, source, words):
    given = ["--source", corpus / source] if source else []
    lines = cli("explain", corpus / path, *given).stdout.splitlines()
    assert words in lines[1]
    assert len(lines) < 40
