"""The prover against exhaustive evaluation, and on faults that sampling would miss."""

import random
import re
import threading

import numpy as np
import pytest

from kerneldbg.analyse.proof import prover as prover_module
from kerneldbg.analyse.proof.prover import Proof, Prover
from kerneldbg.analyse.proof.wording import in_words
from kerneldbg.check.settings import Settings
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.kd.reader import parse
from kerneldbg.lower.merge_reindexing import MergeReindexing
from kerneldbg.session.checker import Checker
from random_kernels import program_of

pytest.importorskip("islpy")


@pytest.fixture(scope="module")
def prover():
    """It has all the time that it needs, so that a busy machine changes no answer."""
    prover = Prover(threading.Event(), seconds=200)
    yield prover
    prover.close()


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.close()


def last_result(checker, inputs, *bodies):
    trace = parse(inputs + "".join(f'\nwith stage("s"):\n    {body}' for body in bodies))
    return checker.check(trace, trace.stages[-1])


def random_pair(rng):
    def index(names):
        a, b = rng.choice(names), rng.choice(names)
        return rng.choice([a, f"{a} + {b} - 1", f"({a} + 1)//2", f"(2*{a} + {b})%3", f"3 - {a}"])

    def read(names):
        return f"{rng.choice('AAT')}.pad(20, 20)[{index(names)}, {index(names)}]"

    def term():
        product = " * ".join(read("ijk") for _ in range(rng.randint(1, 2)))
        return rng.choice([product, f"2 * {product}", f"({product} if i < k + 1 else 0)"])

    head = (
        f"A: i64[4, 3]\nT[x:3, y:4] = A.pad(20, 20)[{index('xy')}, {index('xy')}]\nC[i:3, j:4] = "
    )
    one, two = term(), term()
    first = f"sum({one} - {two} for k in range(3))"
    backwards = re.sub(r"(?<![a-z])k", "(2 - k)", one)
    second = f"sum({backwards} for k in range(3)) - sum({two} for k in range(3))"
    if rng.random() < 0.6:
        spot = rng.choice(list(re.finditer(r"(?<!\d)[123]\b", second)))
        second = second[: spot.start()] + str(int(spot[0]) + 1) + second[spot.end() :]
    return program_of(head + first), MergeReindexing().apply(program_of(head + second))


@pytest.mark.parametrize(
    "seed", [*range(36), *(pytest.param(n, marks=pytest.mark.slow) for n in range(36, 600))]
)
def test_the_prover_agrees_with_exhaustive_evaluation(prover, seed):
    pair = random_pair(random.Random(seed))
    inputs = {"A": np.random.default_rng(seed).integers(-999, 999, (4, 4, 3))}
    first, second = (Evaluator(each, inputs).whole("C", 4) for each in pair)
    wrong = [tuple(each) for each in np.argwhere((first != second).any(axis=0)).tolist()]
    proof = prover.compare(*pair, {"A": "A"})
    assert not proof.doubt
    assert set(proof.points) == {*wrong[:1], *wrong[-1:]}


def test_one_wrong_position_among_millions_is_found(checker):
    term = "A[i, k] * B[k, j]"
    flawed = f"0 if i == 1771 and j == 913 and k == 5 else {term}"
    result = last_result(
        checker,
        "A: f32[3000, 2000]\nB: f32[2000, 3000]",
        f"C[i:3000, j:3000] = sum({term} for k in range(2000))",
        f"C[i:3000, j:3000] = sum({flawed} for k in range(2000))",
    )
    assert (result.status, result.proved, result.witness.index) == ("differs", True, (1771, 913))
    assert result.proof == "proved different, exactly at i = 1771; j = 913"


def test_a_read_out_of_bounds_deep_in_a_range_is_found(checker):
    body = "C[i:90000, j:90000] = A[i + 1] if i == 2*j + 1 and j == 22222 else A[0]"
    assert "A[44446] at i=44445" in last_result(checker, "A: f32[44000]", body).reason


def test_rounding_is_not_hidden_by_a_proof(checker):
    bodies = "C[i:9] = f32(A[i]) + f32(B[i]) - f32(A[i])", "C[i:9] = f32(A[i] + B[i] - A[i])"
    result = last_result(checker, "A: bf16[9]\nB: bf16[9]", *bodies)
    assert (result.status, result.proved) == ("differs", False)


def proof_of(prover, element, *values):
    inputs = "".join(f"{name}: {element}[9]\n" for name in "XYZ")
    bodies = (re.sub(r"\b[xyz]\b", lambda m: f"{m[0].upper()}[i]", each) for each in values)
    programs = (program_of(f"{inputs}C[i:9] = {body}") for body in bodies)
    return prover.compare(*programs, {name: name for name in "XYZ"})


@pytest.mark.parametrize(
    ("element", "first", "second"),
    [
        ("f32", "x + 12582912 - 12582912", "x"),
        ("f32", "x + 12582912 - 12582912", "12582912 + (x - 12582912)"),
        ("f32", "x + y - y", "x"),
        ("f32", "x + y - y", "x + (y - y)"),
        ("f32", "x + y - y", "x + z - z"),
        ("f32", "(x + y) * (x - y)", "x * x - y * y"),
        ("f32", "sum(X[k] for k in range(9)) - x", "sum(X[k] if k != i else 0 for k in range(9))"),
        ("f32", "x * 3 / 3", "x"),
        ("f16", "x * 1024 * 0.0009765625", "x"),
        ("f16", "x * 1024 / 1024", "x / 1024 * 1024"),
        ("f32", "(x + x) / 2", "x"),
        ("f32", "sum(x for k in range(3)) / 3", "x"),
        ("f32", "y + 0 * x", "y"),
        ("f32", "f32(f16(x))", "x"),
        ("f16", "f32(x * y)", "f32(x) * f32(y)"),
        ("bf16", "f32(x + y) + f32(z)", "f32(x) + f32(y + z)"),
    ],
)
def test_what_rounding_may_change_is_not_proved(prover, element, first, second):
    for pair in ((first, second), (second, first)):
        proof = proof_of(prover, element, *pair)
        assert "round" in proof.doubt
        assert not proof.output


@pytest.mark.parametrize(
    ("element", "first", "second"),
    [
        ("f32", "x + y - z", "y - z + x"),
        ("f32", "x * y + z", "fma(y, x, z)"),
        ("f32", "x / 4 + 1.5", "1.5 + 0.25 * x"),
        ("f32", "sum(X[k] for k in range(9)) / 9", "sum(X[8 - k] / 9 for k in range(9))"),
        ("f32", "x - X.pad(1)[i + 1]", "-(X.pad(1)[i + 1] - x)"),
        ("f16", "f32(x * y) + f32(z)", "f32(z) + f32(y * x)"),
        ("i32", "x + y - y", "x"),
        ("i8", "(x + y) * (x - y)", "x * x - y * y"),
        ("i32", "x * 3 * 5 + 0 * y", "x * 15"),
    ],
)
def test_floats_may_be_reordered_and_integers_may_cancel(prover, element, first, second):
    assert proof_of(prover, element, first, second) == Proof()


def test_a_constant_that_differs_by_rounding_is_no_alarm(checker):
    result = last_result(checker, "A: f32[9]", "C[i:9] = A[i] / 3", "C[i:9] = A[i] * (1 / 3)")
    assert (result.status, result.proved) == ("match", False)


def test_what_is_undecided_is_run(checker, monkeypatch):
    result = last_result(checker, "A: f32[9]", "C[i:9] = exp(A[i])", "C[i:9] = exp(A[8 - i])")
    assert (result.status, result.proof) == (
        "differs",
        "undecided: exp is not a sum or a product of reads",
    )
    pair = random_pair(random.Random(0))
    assert "more than 0 s" in Prover(threading.Event(), 0).compare(*pair, {"A": "A"}).doubt
    monkeypatch.setattr(prover_module.importlib.util, "find_spec", lambda _: None)
    result = last_result(checker, "A: f32[9]", "C[i:9] = A[i] * 2", "C[i:9] = A[i] + A[i]")
    assert (result.status, result.proof) == ("match", "undecided: islpy is not installed")


def test_sets_in_words():
    values = [m for m in range(1, 128) if m % 4] + [m for m in range(9872, 9999) if m % 4 != 3]
    assert (
        in_words("m", values) == "m in 1..127 where m % 4 != 0, or m in 9872..9998 where m % 4 != 3"
    )
    assert in_words("w", [0, 7]) == "w in {0, 7}"
    assert in_words("i", [n * n for n in range(30)]) == ""
