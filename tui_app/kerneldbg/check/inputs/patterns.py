"""Inputs that aim at what code does: unusual rows, landmark values, and special values."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from kerneldbg.check.inputs.edges import TAME
from kerneldbg.check.inputs.sets import fill, integers, normal, normals
from kerneldbg.evaluate.arrays import decode, encode
from kerneldbg.ir.numbers import F32, Format
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array, SharedArray

Random = np.random.Generator
Shape = tuple[int, int]
# Gives rows of values, or what broadcasts to them.
Pattern = Callable[[Random, Format, Shape], Array]
# The patterns of one call, by input. Several take turns row by row, and one fills the tensor.
Call = Mapping[str, Sequence[Pattern]]

MASK = -1e9
SMALL_INTEGERS = 30
# A vector is cut into rows of this length. A large tensor repeats its first elements.
VECTOR_ROW, DISTINCT = 64, 1 << 18
# Up to this many constants are also combined, as `x * scale < limit` needs.
COMBINED = 16


def ordinary(random: Random, element: Format, shape: Shape) -> Array:
    draw = normal() if element.is_float else integers(SMALL_INTEGERS)
    return draw(random, element, shape[0] * shape[1]).reshape(shape)


def _rows(floats: Callable[[Array, Array], Array], whole: Callable[[Array], Array]) -> Pattern:
    """Floats come from normal values and a uniform one for each row, integers from any bits."""

    def pattern(random: Random, element: Format, shape: Shape) -> Array:
        if not element.is_float:
            return whole(normal()(random, element, shape[0] * shape[1]).reshape(shape))
        values = floats(
            normals(random, math.prod(shape)).reshape(shape), random.random((shape[0], 1))
        )
        return values.clip(-element.largest, element.largest)

    return pattern


# Each list has its most telling first, since a large kernel has room for only a few.
ORDINARY_ROWS = (
    _rows(lambda x, _: 1e-6 * x, lambda n: n & 7),
    _rows(lambda x, u: x * 2 ** (-14 * u), lambda n: n & 63),
    _rows(lambda x, _: 0 * x + 0, lambda n: n & 0),
    _rows(lambda x, _: x[:, :1], lambda n: n[:, :1]),
    _rows(lambda x, _: 1e-3 * x, lambda n: n & 1),
    _rows(lambda x, u: abs(x) * 2 ** (-14 * u), lambda n: (n & 15) + 1),
)
LARGE_ROWS = (
    _rows(lambda x, _: 1e4 * x, lambda n: n >> 4 * n.itemsize),
    _rows(lambda x, _: MASK + 0 * x, lambda n: ~(n & 127)),
    _rows(lambda x, _: np.where(np.roll(x, 1, 1) > 0, MASK, x), lambda n: n >> (n & 31)),
    _rows(lambda x, u: x * 2 ** (10 * u), lambda n: n & 0x3FF if n.itemsize > 1 else n),
    _rows(lambda x, u: x + 1e4**u, lambda n: n | 1),
    _rows(lambda x, u: x - 1e4**u, lambda n: n[:, :1] | n & 3),
)
# Products of these cover the small values of an 8-bit format, down to zero.
FADING_ROWS = (_rows(lambda x, u: x * 2 ** (-8 * u), lambda n: n & 7),)


def landmarks(constants: Sequence[float]) -> list[Pattern]:
    """In every element, in a few among ordinary ones, and one for a whole row."""
    draw = partial(_landmarks, constants)
    return [draw, _scattered(draw, 1 / 8), _whole_rows(draw), draw, _beyond(draw, constants, True)]


def specials(constants: Sequence[float]) -> list[Pattern]:
    """A few at a time, since one NaN hides all else in its sum."""
    draw = partial(_specials, constants)
    masks = partial(_scattered, lambda *_: np.array(-np.inf))
    few = [_scattered(draw, 0), _scattered(draw, 1 / 4), masks(1 / 2)]
    return [*few, draw, masks(1), _beyond(draw, constants, False)]


def _whole_rows(draw: Pattern) -> Pattern:
    return lambda random, element, shape: draw(random, element, (shape[0], 1))


def _beyond(otherwise: Pattern, constants: Sequence[float], tame: bool) -> Pattern:
    """Rows that lie wholly past a constant, as they must to show where a maximum starts."""
    sizes = np.array([each for each in constants if isinstance(each, float)])
    sizes = sizes[_is_tame(sizes) == tame]

    def pattern(random: Random, element: Format, shape: Shape) -> Array:
        if not (element.is_float and len(sizes)):
            return otherwise(random, element, shape)
        starts = np.resize(random.permutation([*sizes, *-sizes]), (shape[0], 1))
        values = starts * (1 + random.random(shape))
        return values.clip(-element.largest, element.largest) if tame else values

    return pattern


def _scattered(draw: Pattern, share: float) -> Pattern:
    """Among ordinary values. No share means about one in each row."""

    def pattern(random: Random, element: Format, shape: Shape) -> Array:
        chosen = random.random(shape) < (share or 1 / (shape[1] + 1))
        values, others = draw(random, element, shape), ordinary(random, element, shape)
        if element.is_float:
            return np.where(chosen, values, others)
        return np.where(chosen, encode(values, element), encode(others, element))

    return pattern


def _any_of(random: Random, groups: Sequence[Array], shape: Shape) -> Array:
    """Each group is as likely as the others, whatever its size."""
    drawn = [random.choice(each, shape) for each in groups if len(each)]
    return np.asarray(np.choose(random.integers(0, len(drawn), shape), drawn))


def _and_neighbours(values: Array, element: Format) -> Array:
    bits = encode(np.concatenate([values, -values]), element)
    codes = bits.view(f"u{element.size}")
    near = np.concatenate([codes, codes, codes - 1, codes + 1]).view(bits.dtype)
    return decode(near, element).astype(np.float64)


def float_codes(constants: Sequence[float]) -> list[int]:
    """Code that works on the bits of floats has its thresholds as integers."""
    return [c for c in constants if isinstance(c, int) and 1 << F32.mantissa < c < F32.sign_mask]


def _floats_of(constants: Sequence[float]) -> Array:
    return np.array([*constants, *map(F32.decode, float_codes(constants))], np.float64)


def _is_tame(values: Array) -> Array:
    return np.asarray((abs(values) <= TAME) & ((abs(values) >= 1 / TAME) | (values == 0)))


def _landmarks(constants: Sequence[float], random: Random, element: Format, shape: Shape) -> Array:
    if element.kind == "bool":
        return ordinary(random, element, shape)
    if not element.is_float:
        return _integer_landmarks(constants, random, element, shape)
    own, halves = _floats_of(constants), np.arange(8) + 0.5
    few = np.array([c for c in constants if isinstance(c, float)][:COMBINED])
    targets = np.concatenate([few, halves])[:, np.newaxis]
    combined = np.concatenate([targets / few, targets * few, targets - few, targets + few])
    # A number of few digits is a value, or a tie, of some narrower format.
    digits = random.integers(1, 13, 256)
    short = np.ldexp(random.integers(1 << digits, 2 << digits) | 1, random.integers(-28, 8, 256))
    near = (_and_neighbours(each.ravel(), element) for each in (halves, own, own, combined, short))
    groups = [np.array([0.0, -0.0, 1, -1, 2, -2]), *(each[_is_tame(each)] for each in near)]
    return _any_of(random, groups, shape)


def _integer_landmarks(
    constants: Sequence[float], random: Random, element: Format, shape: Shape
) -> Array:
    own = [sign * int(c) for c in constants if np.isfinite(float(c)) for sign in (-1, 1)]
    groups = (
        [0, int(element.lowest), int(element.largest), element.sign_mask],
        [sign << n for n in range(element.bits) for sign in (-1, 1)],
        own,
        # With these, adding a constant just overflows.
        [element.sign_mask + each for each in own],
        range(2 * element.bits),
        *2 * [_unscaled(constants, element)],
    )
    codes = ([element.encode(n + step) for n in each for step in (-1, 0, 1)] for each in groups)
    values = _any_of(random, [np.array(each, np.uint64) for each in codes], shape)
    # One zero divisor would make the whole call undefined, so some rows have none.
    return np.where((values == 0) & (random.random((shape[0], 1)) < 0.5), 1, values)


def _unscaled(constants: Sequence[float], element: Format) -> list[int]:
    """What fixed-point scaling, as in `x * scale >> shift`, takes to a constant."""
    few = [c for c in constants if isinstance(c, int)][:COMBINED]
    shifts = [c for c in few if c < element.bits]
    found = {(c << shift) // scale for c in few for shift in shifts for scale in few if scale != c}
    fitting = sorted(n for n in found if 2 * element.bits < n <= element.largest)
    return [sign * n for n in fitting[:: len(fitting) // 64 + 1] for sign in (-1, 1)]


def _specials(constants: Sequence[float], random: Random, element: Format, shape: Shape) -> Array:
    if not element.is_float:
        return _landmarks(constants, random, element, shape)
    ends = np.array([element.largest, element.smallest_normal, element.smallest_subnormal])
    anywhere = np.exp2(random.uniform(np.log2(ends[2]), np.log2(ends[0]), 64))
    wild = (_and_neighbours(each, element) for each in (ends, anywhere, _floats_of(constants)))
    groups = [np.array([np.nan]), np.array([np.inf, -np.inf]), np.array([0.0, -0.0])]
    return _any_of(random, [*groups, *(each[~_is_tame(each)] for each in wild)], shape)


def schedule(tensors: Sequence[Tensor], patterns: Sequence[Pattern]) -> list[Call]:
    """Each pattern in all the inputs at once, and then in one input at a time."""
    calls: list[Call] = []
    singly = [[each] for each in tensors] if tensors[1:] else []
    for lead, group in zip(itertools.cycle(tensors), [tensors, *singly]):
        # Inputs of one shape are likely to meet element by element.
        alike = [lead, *(each for each in group if each.shape == lead.shape)][:3]
        calls.append({each.name: patterns for each in alike})
        calls += [{each.name: [pattern] for each in group} for pattern in patterns]
    return calls


def patterned(
    tensor: Tensor, calls: int, plan: Sequence[Call], seed: list[int], meant: Format | None = None
) -> SharedArray:
    """The calls of `plan` take turns. `meant` is as for `generate`."""
    random, element = np.random.default_rng(seed), meant or tensor.type
    shared = SharedArray(tensor.type, tensor.shape, calls)
    for number, call in enumerate(plan[:calls] if tensor.size else ()):
        target = shared.array.reshape(calls, -1)[number :: len(plan)]
        patterns = call.get(tensor.name, [ordinary])
        row = tensor.shape[-1] if tensor.shape[1:] else min(tensor.size, VECTOR_ROW)
        width = min(row if patterns[1:] else tensor.size, DISTINCT)
        count = min(-(-target.size // width), DISTINCT // width + len(patterns))
        rows = np.empty((count, width), target.dtype)
        for first, pattern in enumerate(patterns):
            turn = rows[first :: len(patterns)]
            with np.errstate(all="ignore"):
                values = pattern(random, element, (len(turn), width))
                if not element.has_zero:
                    # Zeros and negatives would all be NaN, which hides the rest of a sum.
                    values = np.where(values == 0, 1, abs(values))
                turn[...] = encode(values, element)
        if len(target) == 1:
            fill(target[0], rows.reshape(-1))
        else:
            target[...] = np.resize(rows, target.shape)
    return shared
