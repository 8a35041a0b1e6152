"""Compiled sorts against NumPy, on real views."""

import itertools
import math

import numpy as np
import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.evaluate.arrays import decode, encode, wrapped
from kerneldbg.formats.kd.reader import parse
from kerneldbg.formats.kd.writer import write
from kerneldbg.ir.numbers import FORMATS
from kerneldbg.lower.driver import lower
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native.shared import SharedArray
from kerneldbg.native.target import host
from kerneldbg.session.checker import Checker
from random_kernels import program_of

TYPES = [each for each in FORMATS.values() if each.is_float or each.name[1:] in ("32", "64")]
PATTERNS = ("bits", "ties", "specials", "sorted", "reversed")


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def random_bits(rng, element, count, pattern):
    stored = encode(np.zeros(0), element).dtype
    bits = wrapped(np.frombuffer(rng.bytes(count * element.size), stored), element)
    if pattern == "ties":
        return rng.choice(bits[:3], count)
    if pattern == "specials":
        specials = [0.0, -0.0, 1, element.lowest, element.largest]
        specials += [math.nan, -math.nan, math.inf, -math.inf] * element.is_float
        return rng.choice(encode(np.array(specials), element), count)
    order = np.argsort(decode(bits, element), kind="stable")
    return {"bits": bits, "sorted": bits[order], "reversed": bits[order[::-1]]}[pattern]


def random_view(rng):
    """Transposed, strided, reversed, broadcast and offset at once, as chance has it."""
    shape = rng.choice([0, 1, 2, 3, 5, 33, 70], rng.integers(1, 4), p=[0.04, *[0.16] * 6]).tolist()
    strides, reach = [0] * len(shape), 1
    for axis in rng.permutation(len(shape)):
        strides[axis] = reach * int(rng.choice([1, 1, 2, -1, 0]))
        reach = max(reach, abs(strides[axis]) * shape[axis])
    offset = int(rng.integers(3)) - sum(
        min(0, s * max(n - 1, 0)) for s, n in zip(strides, shape, strict=True)
    )
    return tuple(shape), tuple(strides), offset, reach + 3


@pytest.mark.parametrize(("seed", "element"), list(enumerate(TYPES * 3)), ids=str)
def test_sorts_follow_numpy(checker, seed, element):
    rng = np.random.default_rng(seed)
    shape, strides, offset, size = random_view(rng)
    axis = [None, *range(-len(shape), len(shape))][rng.integers(2 * len(shape) + 1)]
    program = program_of(f"""
base: {element}[{size}]
X = view(base, shape={shape}, strides={strides}, offset={offset})
V = sort(X, axis={axis})
I = argsort(X, axis={axis})
return V, I""")
    module = Pipeline().compile(program) if seed % 2 else legalise(program)
    outputs = {each.name: SharedArray(each.type, each.shape) for each in program.results}
    for pattern in PATTERNS:
        base = random_bits(rng, element, size, pattern)
        checker.runner.run(module, {"base": SharedArray.holding(element, base[None]), **outputs})
        view = np.lib.stride_tricks.as_strided(
            base[offset:], shape, [s * element.size for s in strides]
        )
        order = np.argsort(decode(view.copy(), element), axis=axis, kind="stable")
        assert np.array_equal(outputs["I"].array[0], order)
        assert (
            outputs["V"].array.tobytes()
            == np.take_along_axis(
                view.ravel() if axis is None else view, order, axis or 0
            ).tobytes()
        )


KERNEL = """
base: bf16[300]
X = view(base, shape=(3, 40), strides=(1, -7), offset=290)
V = sort(X, axis=1)
I = argpartition(X, -3, axis=None)
return V, I
"""


def test_every_stage_of_a_sort_runs_and_round_trips(checker):
    trace = parse(KERNEL)
    source = trace.stages[0]
    assert "base[i0 - 7*i1 + 290]" in source.tree.text
    trace.extend(lower(source, Pipeline(), host())[:-1], source)
    own = list(itertools.takewhile(lambda stage: stage.name != "emit-llvm", trace.stages[1:]))
    changed = [stage for stage in own if not stage.unchanged]
    assert {"resolve-views", "order-keys", "expand-sorts"} <= {stage.name for stage in changed}
    for stage in [*changed, trace.stages[-1]]:
        assert checker.check(trace, stage).status == "match", stage.name
        if stage.program:
            assert program_of(write([stage])) == stage.program


@pytest.mark.parametrize(
    ("kind", "order", "status"),
    [
        ("sort", "4 - j if j < 5 else j", "match"),
        ("argsort", "j if j < 6 else 14 - j", "match"),
        ("sort", "5 - j if j < 6 else j", "differs"),
        ("argsort", "max(j, 1)", "differs"),
    ],
)
def test_any_valid_partition_passes(checker, kind, order, status):
    trace = parse(f"""
X: f32[6, 9]
with stage("partition"):
    P = {kind.replace("sort", "partition")}(X, 5)
with stage("rearranged"):
    S = {kind}(X)
    P[i:6, j:9] = S[i, {order}]""")
    assert checker.check(trace, trace.stages[1]).status == status


def test_a_partition_does_not_pass_for_a_sort(checker):
    trace = parse(
        'X: f32[9]\nwith stage("a"):\n V = sort(X)\nwith stage("b"):\n V = partition(X, 2)'
    )
    assert "only element 2" in checker.check(trace, trace.stages[1]).reason


def test_an_unstable_argsort_is_caught(checker):
    trace = parse("""
X: f32[4, 50]
with stage("stable"):
    I = argsort(X)
with stage("backwards"):
    R[i:4, j:50] = X[i, 49 - j]
    J = argsort(R)
    I[i:4, j:50] = 49 - J[i, j]""")
    assert checker.check(trace, trace.stages[1]).status == "differs"
