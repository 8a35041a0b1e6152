"""Edge inputs: every code of a narrow format, and both sides of every rounding boundary.

One input is probed at a time. In a reduction the rest of it is zero, so each code is one term.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kerneldbg.check.inputs.sets import Inputs, Kind, Probe, generate, integers
from kerneldbg.evaluate.arrays import decode, encode, wrapped
from kerneldbg.evaluate.positions import coordinates, locate, position
from kerneldbg.evaluate.work import work
from kerneldbg.ir.indexes import evaluate, is_static, scoped
from kerneldbg.ir.nodes import Read, Reduce, reads, variables
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.native.shared import Array, SharedArray, storage_dtype

MOST_CALLS = 1 << 12
# Further calls stop at so many elements in one input, and so much in all the probes together.
MOST_ELEMENTS, ALL_ELEMENTS, ALL_TERMS = 1 << 22, 1 << 24, 1 << 28
# How many codes or boundaries of a format are tried when not all can be.
SOME, MOST = 256, 1 << 16
# A float beyond this, or below its reciprocal, is extreme.
TAME = 2.0**24


def _magnitudes(element: Format, most: int) -> Array:
    """Codes without a sign: all, or those at either end, round the first normal, and a spread."""
    count = element.sign_mask
    if count <= most or element.bits <= 8:
        return np.arange(count, dtype=np.uint64)
    landmarks = (0, 1 << element.mantissa, element.encode(1), element.largest_code, count - 1)
    near = {code + step for code in landmarks for step in range(-3, 4) if 0 <= code + step < count}
    spread = (number * (count - 1) // most for number in range(most))
    return np.array(sorted({*near, *spread}), np.uint64)


def edge_bits(element: Format, targets: Sequence[Format], most: int) -> Array:
    unsigned = np.dtype(f"u{element.size}")
    if element.kind == "bool":
        return np.array([False, True])
    codes = [_magnitudes(element, most if element.bits <= 16 else SOME // 2).astype(unsigned)]
    for target in (t for t in targets if element.bits > (8 if t.is_sub_byte else 16)):
        exact = encode(_boundaries(target, most), element).view(unsigned)
        codes += [exact - 1, exact, exact + 1]
    if element.is_float and not element.is_signed:
        return codes[0]
    magnitudes = np.unique(np.concatenate(codes) % unsigned.type(element.sign_mask))
    negatives = magnitudes | element.sign_mask if element.is_float else ~magnitudes
    bits = np.stack([magnitudes, negatives], axis=1).reshape(-1).view(storage_dtype(element))
    return wrapped(bits, element)


def _boundaries(target: Format, most: int) -> Array:
    """Each value of `target`, and each point halfway to the next, overflow's included."""
    if not target.is_float:
        return np.array([0.5, 1, 1.5, 2.5, target.largest, target.largest + 1], np.float64)
    codes = _magnitudes(target, most).astype(f"u{target.size}")
    values = decode(codes[codes <= target.largest_code].view(storage_dtype(target)), target)
    values = values.astype(np.float64)
    exponents = np.frexp(np.maximum(values, target.smallest_normal))[1] - 1
    with np.errstate(over="ignore"):
        return np.concatenate([values, values + np.ldexp(0.5, exponents - target.mantissa)])


def edge_inputs(
    tensors: Sequence[Tensor],
    outputs: Sequence[Tensor],
    program: Program | None,
    targets: Sequence[Format],
    seed: int,
    scales: Mapping[str, Format],
) -> Iterator[Inputs]:
    """`targets` are the formats that are rounded to. `program` tells where a value is seen."""
    reduces = program is not None and any(isinstance(node, Reduce) for node in program.nodes())
    coded = {t.name for t in tensors if t.type.is_narrow or t.type.is_sub_byte} | scales.keys()
    chosen = [t for t in tensors if t.size and (t.name in coded or targets)]
    affordable = _affordable_calls([*tensors, *outputs], program, len(chosen))

    # Every probe has the same values in the other inputs, or a model's would fill the memory.
    @functools.cache
    def background(number: int, calls: int, of_scale: bool) -> SharedArray:
        # The terms of a block must not cancel, or its scale would not show.
        draw = _ones if of_scale else integers(1)
        tensor = tensors[number]
        return generate(tensor, calls, [draw], [seed, number], scales.get(tensor.name))

    for probed in chosen:
        element = scales.get(probed.name, probed.type)
        bits = edge_bits(element, targets, SOME // 2 if reduces else MOST)
        sites, seen_at = _sites(probed, program, len(bits), affordable, seed)
        alone = not (program and _mixes(program, probed))
        if not program:
            alike = [each.name for each in outputs if each.size == probed.size][:1]
            sites = sites if alike else _diagonal(probed)
            seen_at = dict.fromkeys(alike, (probed.size, sites))
        for kind, group in _by_kind(bits, element).items():
            if not (len(group) and len(sites)):
                continue
            # Both kinds take as many calls, so that they share their backgrounds.
            calls = min(affordable, -(-len(bits) // len(sites)))
            group = group[:: -(-len(group) // (calls * len(sites)))]
            call, site = np.divmod(np.arange(len(group)), len(sites))
            arrays = {
                each.name: background(number, calls, probed.name in scales)
                for number, each in enumerate(tensors)
                if each is not probed
            }
            arrays[probed.name] = SharedArray(probed.type, probed.shape, calls)
            if not element.has_zero and kind == "edge":
                # In place of zero: too small to count, but no subnormal.
                arrays[probed.name].array[...] = element.encode(TAME**-2)
            arrays[probed.name].array.reshape(calls, -1)[call, sites[site]] = group
            focus = {name: call * size + at[site] for name, (size, at) in seen_at.items()}
            yield Inputs(kind, arrays, calls, focus, Probe(probed.name, element, group, alone))


def _ones(_: np.random.Generator, __: Format, count: int) -> Array:
    return np.ones(count)


def _mixes(program: Program, probed: Tensor) -> bool:
    """Whether a formula meets it at two places, as a softmax meets an element and its whole row."""
    leads_there = _leading_to(program, probed)
    return any(
        len({each.indexes for each in reads(tensor.body) if each.tensor in leads_there}) > 1
        for tensor in program.computes
        if tensor.name in leads_there
    )


def _leading_to(program: Program, probed: Tensor) -> set[str]:
    names = {probed.name}
    for each in program.definitions:
        if not names.isdisjoint(each.operands):
            names.add(each.name)
    return names


def _by_kind(bits: Array, element: Format) -> dict[Kind, Array]:
    with np.errstate(all="ignore"):
        size = abs(decode(bits, element).astype(np.float64))
    tame = (size == 0) | ((size <= TAME) & (size >= 1 / TAME)) | (not element.is_float)
    return {"edge": bits[tame], "extreme": bits[~tame]}


def _affordable_calls(tensors: Sequence[Tensor], program: Program | None, probes: int) -> int:
    sizes, terms = [each.size for each in tensors], work(program) if program else 0
    budgets = (
        (MOST_ELEMENTS, max(sizes, default=0)),
        (ALL_ELEMENTS, probes * sum(sizes)),
        (ALL_TERMS, probes * terms),
    )
    return max(1, min(MOST_CALLS, *(budget // max(cost, 1) for budget, cost in budgets)))


def _sites(
    probed: Tensor, program: Program | None, wanted: int, calls: int, seed: int
) -> tuple[Array, dict[str, tuple[int, Array]]]:
    """Elements of `probed` to put values in, and for one output the position that sees each."""
    for output in program.results if program else ():
        assert program
        strides = [math.prod(output.shape[n + 1 :]) for n in range(len(output.shape))]
        lines = [np.arange(min(n, wanted)) * s for n, s in zip(output.shape, strides, strict=True)]
        viewers = np.unique(np.concatenate([np.arange(min(output.size, 4 * wanted)), *lines]))
        if traced := _follow(program, output, probed, viewers, np.random.default_rng(seed)):
            viewers, elements, rows = traced
            _, first = np.unique(rows, return_index=True)
            if len(first) * calls < wanted:
                _, first = np.unique(elements, return_index=True)
            return elements[first], {output.name: (output.size, viewers[first])}
    return np.arange(min(probed.size, wanted)), {}


def _diagonal(probed: Tensor) -> Array:
    """Elements that share no index, so that a sum along any axis meets just one."""
    steps = np.arange(min((extent for extent in probed.shape if extent > 1), default=1))
    return position(0 * steps, [steps % extent for extent in probed.shape], probed.shape)


def _follow(
    program: Program, tensor: Tensor, probed: Tensor, viewers: Array, random: np.random.Generator
) -> tuple[Array, Array, Array] | None:
    """Follows one random term of each viewer down to an element of `probed`.

    Also gives each element's row: its position on the axes that no reduction runs along.
    """
    leads_there = _leading_to(program, probed)
    if tensor.name not in leads_there:
        return None
    _, *offsets = coordinates(viewers, tensor.shape)
    summed = [False] * len(offsets)
    alive = np.ones(len(viewers), bool)
    while tensor.name != probed.name:
        formula = tensor.spelled()
        if not isinstance(formula, Compute):
            return None
        read, ranges = next(
            (node, ranges)
            for node, ranges in scoped(formula.body, {})
            if isinstance(node, Read) and node.tensor in leads_there
        )
        scope = {axis.name: at + axis.start for axis, at in zip(formula.axes, offsets, strict=True)}
        scope |= {
            name: _terms(low, high, len(viewers), random) for name, (low, high) in ranges.items()
        }
        if not all(map(is_static, read.indexes)):
            return None
        tainted = {*ranges, *(axis.name for axis in itertools.compress(formula.axes, summed))}
        summed = [bool(variables(each) & tainted) for each in read.indexes]
        tensor = program[read.tensor]
        offsets, inside = locate(read, tensor, scope, evaluate)
        alive &= inside
    zero = np.zeros(len(viewers), np.int64)
    rows = position(
        zero, [0 if flag else at for at, flag in zip(offsets, summed, strict=True)], probed.shape
    )
    return viewers[alive], position(zero, offsets, probed.shape)[alive], rows[alive]


def _terms(low: int, high: int, count: int, random: np.random.Generator) -> Array:
    """Often the first or the last, which are the terms that a wrong bound drops."""
    return np.choose(
        random.integers(0, 4, count).clip(max=2),
        [low, high, random.integers(low, max(low, high) + 1, count)],
    )
