"""Every rule keeps a kernel's value, or refuses with the reason."""

import random

import numpy as np
import pytest

from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.einnet import writer
from kerneldbg.formats.einnet.reader import StageReader
from kerneldbg.formats.einnet.schema import parse as parse_json
from kerneldbg.ir.program import Program
from kerneldbg.native.shared import storage_dtype
from kerneldbg.rewrite.rules import RULES, RefusedError, attempts, parse_rules
from kerneldbg.rewrite.search import canonical, derive
from random_kernels import program_of, random_program

CONVOLUTION = """
A: f32[2, 3, 6, 4]
K: f32[4, 3, 3, 3]
C[n:2, f:4, h:6, w:4] = sum(
    A.pad(0, 0, 1, 1)[n, c, h + r - 1, w + s - 1] * K[f, c, r, s]
    for c in range(3) for r in range(3) for s in range(3)
)"""
BANDED = """
A: f32[2, 12, 4]
B: f32[2, 12, 4]
C[b:2, m:12, w:5] = sum(A[b, m, k] * B.pad(0, 6, 0)[b, m + 3*(w - 2), k] for k in range(4))"""
SPREAD = """
A: f32[2, 12, 5]
B: f32[2, 12, 4]
C[b:2, m:12, n:4] = sum(B.pad(0, 4, 0)[b, m + 2*w - 4, n] * A[b, m, w] for w in range(5))"""
TRANSPOSED = """
A: f32[2, 2, 3]
K: f32[4, 3, 2]
S[n:2, c:2, x:1:4, y:2] = sum(
    A.pad(0, 2, 0)[n, x + r - 2, f] * K[2 - 2*r + y, f, c] for f in range(3) for r in range(2)
)
C[n:2, h:4, c:2] = S[n, c, (h + 1)//2 + 1, (h + 1)%2]"""


def values(program):
    random = np.random.default_rng(0)
    inputs = {
        each.name: random.integers(1, 9, (1, *each.shape)).astype(storage_dtype(each.type))
        for each in program.inputs
    }
    return [Evaluator(program, inputs).whole(name) for name in program.outputs]


def assert_equal(before, after, steps):
    for expected, actual in zip(values(before), values(after), strict=True):
        np.testing.assert_array_equal(actual, expected, str(steps))


def random_walk(program, rng, length):
    state, steps = program, []
    for _ in range(length):
        outcomes = {}
        for rule, result in attempts(state, rng.choice(state.computes[-3:]).name):
            if isinstance(result, Program) and max(each.size for each in result.tensors) < 20_000:
                outcomes.setdefault(rule.name, []).append((rule, result))
        if outcomes:
            rule, state = rng.choice(outcomes[rng.choice(sorted(outcomes))])
            steps.append(rule)
            assert parse_rules(str(rule)) == [rule]
            assert_equal(program, state, list(map(str, steps)))
    return steps


def test_random_sequences_on_contractions_keep_their_value():
    kernels = [program_of(each) for each in (CONVOLUTION, BANDED, SPREAD, TRANSPOSED)]
    used = {
        rule.name
        for seed in range(60)
        for rule in random_walk(kernels[seed % 4], random.Random(seed), 7)
    }
    assert used == set(RULES)


@pytest.mark.parametrize(
    "seed", [*range(60), *(pytest.param(n, marks=pytest.mark.slow) for n in range(60, 900))]
)
def test_random_sequences_on_random_kernels_keep_their_value(seed):
    random_walk(random_program(seed, ("i32", "i64")), random.Random(seed), 5)


@pytest.mark.parametrize(
    ("text", "rule", "reason"),
    [
        (BANDED, "split-variable{variable=m factor=5}", "5 is not a proper factor"),
        (BANDED, "layout{operand=B axis=1 factor=3}", "not 3\\*q \\+ r"),
        (BANDED, "extend-range{variable=m stop=13}", "no summed variable"),
        (
            CONVOLUTION.replace("K: f32[4, 3, 3, 3]", "K: f32[4, 3, 4, 3]"),
            "extend-range{variable=r stop=4}",
            "no factor is zero",
        ),
        (CONVOLUTION, "guide-layout{kernel=matmul}", "0 sliding windows"),
        (BANDED.replace("3*(w - 2)", "w"), "match-kernel{kernel=g2bmm}", "not centred"),
        (BANDED, "split-stage{variables=k}", "must stay inside"),
    ],
)
def test_a_side_condition_that_fails_is_named(text, rule, reason):
    with pytest.raises(RefusedError, match=reason):
        parse_rules(rule)[0].apply(program_of(text))


@pytest.mark.parametrize(
    ("text", "kernel"),
    [
        (CONVOLUTION, "matmul"),
        (CONVOLUTION, "conv"),
        (TRANSPOSED, "matmul"),
        (BANDED, "g2bmm"),
        (SPREAD, "gbmm"),
    ],
)
def test_a_derivation_ends_in_a_routine_whose_args_agree(text, kernel):
    program = program_of(text)
    final = derive(program, kernel)[-1][1]
    assert_equal(program, final, kernel)
    assert kernel in {each.routine.kind.lower() for each in final.computes if each.routine}
    reader = StageReader(parse_json(writer.write(final, 0, "last")))
    assert_equal(program, reader.read(), kernel)
    assert not reader.findings


def test_states_are_equal_up_to_renaming():
    renamed = BANDED.replace("m", "row").replace("surow", "sum").replace("C[", "D[")
    assert canonical(program_of(BANDED)) == canonical(program_of(renamed))
    assert canonical(program_of(BANDED)) != canonical(program_of(BANDED.replace("w - 2", "w - 1")))
