"""Large inputs are made from few draws, and must tell places apart as fresh draws would."""

import zlib

import numpy as np
import pytest

from kerneldbg.check.inputs.given import completed
from kerneldbg.check.inputs.sets import DRAWN, integers, normal
from kerneldbg.evaluate.contraction import contracted
from kerneldbg.ir.numbers import F32
from random_kernels import program_of

COUNT = 10 * DRAWN + 5


def test_normal_values_are_all_distinct():
    values = normal()(np.random.default_rng(0), F32, COUNT)
    assert len(np.unique(values)) == COUNT
    assert abs(values.mean()) < 0.02
    assert 0.9 < values.std() < 1.1


@pytest.mark.parametrize("shift", [1, 64, DRAWN, 2 * DRAWN])
def test_integers_have_no_period(shift):
    values = integers(15)(np.random.default_rng(0), F32, COUNT)
    assert (len(values), abs(values).min(), abs(values).max()) == (COUNT, 1, 15)
    assert np.mean(values[shift:] == values[:-shift]) < 0.05


@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_a_sum_that_may_overflow_is_the_same_without_its_nan_rows(share):
    random, large = np.random.default_rng(0), np.finfo(np.float32).max
    choices = np.array([1, -2, large, -large, np.inf], np.float32)
    left, right = random.choice(choices, (2, 9, 1, 6)), random.choice(choices, (2, 1, 7, 6))
    for each in (left, right):
        each[random.random(each.shape) < share] = np.nan
    carry = np.zeros((2, 9, 7), np.float32)
    with np.errstate(all="ignore"):
        loose, ordered = (contracted(carry, left, right, each) for each in (False, True))
    np.testing.assert_array_equal(loose, ordered)


def test_a_seed_gives_a_run_the_inputs_that_it_always_has():
    program = program_of("A: f32[1100000]\nB: i32[40000]\nC[i:4] = A[i]\nD[i:4] = B[i]\n")
    made = completed({}, program.inputs, seed=7)
    assert {name: zlib.crc32(each.array.data) for name, each in made.items()} == {
        "A": 3285157007,
        "B": 4087924162,
    }
