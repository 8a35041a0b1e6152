import random

import numpy as np
import pytest

from kerneldbg.errors import InvalidError
from kerneldbg.ir import indexes
from kerneldbg.ir.bounds import check_bounds
from kerneldbg.ir.notation import spell
from random_kernels import index_values, program_of, random_index


def parsed(index, scope):
    axes = ", ".join(f"{name}:{span.start}:{span.stop}" for name, span in scope.items())
    tensor = program_of(f"T[{axes}] = {index}")["T"]
    return tensor.body, indexes.ranges_of(tensor.axes)


def cases(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        starts = {name: rng.choice((0, 0, -5, 3)) for name in "ij"}
        scope = {name: range(at, at + rng.randint(1, 12)) for name, at in starts.items()}
        yield random_index(rng, list(scope), 4), scope


@pytest.mark.parametrize("seed", range(4))
def test_simplified_indexes_and_their_intervals_agree_with_brute_force(seed):
    for index, scope in cases(seed, 200):
        node, ranges = parsed(index, scope)
        truth = index_values(index, scope)
        simple = indexes.simplify(node, ranges)
        grid = dict(zip(scope, np.meshgrid(*scope.values(), indexing="ij"), strict=True))
        values = np.broadcast_to(indexes.evaluate(simple, grid), grid["i"].shape)
        assert values.ravel().tolist() == truth, (index, scope)
        for each in (node, simple):
            low, high = indexes.interval(each, ranges)
            assert low <= min(truth) <= max(truth) <= high, (index, scope)


@pytest.mark.parametrize(
    ("index", "simple"),
    [("(4*j + i)//4", "j"), ("(4*j + i)%4", "i"), ("3*(j//3) + j%3", "j"), ("j//2//3", "j//6")],
)
def test_what_the_ranges_settle_is_folded(index, simple):
    assert spell(indexes.simplify(*parsed(index, {"i": range(4), "j": range(40)}))) == simple


def test_bounds_are_refused_exactly_when_brute_force_leaves_them():
    for index, scope in cases(9, 150):
        values = index_values(index, scope)
        margin = max(0, -min(values), max(values) - 4)
        axes = ", ".join(f"{name}:{span.start}:{span.stop}" for name, span in scope.items())
        text = f"A: f32[5]\nT[{axes}] = A.pad({{}})[{index}]"
        check_bounds(program_of(text.format(margin)))
        if margin:
            with pytest.raises(InvalidError, match="out of bounds"):
                check_bounds(program_of(text.format(margin - 1)))
