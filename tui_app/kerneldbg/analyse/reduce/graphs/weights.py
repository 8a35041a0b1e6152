"""Turns a region into a cut of each side, with as few of the user's weights as a plan allows."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from kerneldbg.analyse.reduce.graphs.region import Half, Region
from kerneldbg.evaluate.arrays import decode, encode, finite_sizes
from kerneldbg.formats.cutting.cut import Cut, Port
from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array

Weights = Literal["stand-ins", "inputs", "own"]


@dataclass(frozen=True)
class Plan:
    weights: Weights
    # Whether its inputs are the values that the whole graph gave it, and not generated ones.
    is_fed: bool
    sizes: Mapping[int, int] = field(default_factory=dict)


def plans(region: Region) -> Iterator[Plan]:
    """Those that give least away come first.

    Stand-ins come before inputs, since a compiler often rewrites only what is constant.
    """
    choices: list[Weights] = ["own"]
    # A pass may have computed its own weights from the shared ones, and stand-ins would not agree.
    if _rearranged(region):
        choices = ["stand-ins", "own"]
    elif region.shared_weights and not any(map(region.own_weights, region.halves)):
        choices = ["stand-ins", "inputs", "own"]
    yield from (Plan(each, False) for each in choices)
    if region.data:
        yield from (Plan(each, True) for each in choices if each != "inputs")


def cuts(region: Region, plan: Plan, seed: int) -> tuple[Cut, Cut]:
    shapes, random = Cut((), (), plan.sizes), np.random.default_rng(seed)
    ports: dict[Hashable, tuple[str, Value]] = {
        key: (f"x{number}", region.before.side.graph.values[key])
        for number, key in enumerate(region.data)
    }
    constants: list[dict[str, Array]] = [{}, {}]
    for number, key in enumerate(region.shared_weights if plan.weights != "own" else ()):
        value = region.before.side.graph.values[region.before.starts[key][0]]
        are_stored = all(h.side.is_leaf(name) for h in region.halves for name in h.starts[key])
        if plan.weights == "inputs" or not are_stored:
            ports[key] = f"w{number}", value
            continue
        own = _elements(region.before, value.name)
        drawn = _like(own, value.type, shapes.shape(value.shape), random)
        for half, replaced in zip(region.halves, constants, strict=True):
            replaced |= dict.fromkeys(half.starts[key], drawn)
    if plan.weights != "own" and (found := _rearranged(region)):
        element, distinct = found
        table = _like(distinct, element, distinct.shape, random)
        for half, replaced in zip(region.halves, constants, strict=True):
            for name in region.own_weights(half):
                own = shapes.cropped(_elements(half, name))
                replaced[name] = table[np.searchsorted(distinct, own)]

    def cut(half: Half, replaced: dict[str, Array]) -> Cut:
        inputs = tuple(
            Port(name, value.tensor_type, tuple(half.starts.get(key, ())))
            for key, (name, value) in ports.items()
        )
        output = Port("y", half.end.tensor_type, (half.end.name,))
        return Cut(inputs, (output,), plan.sizes, replaced)

    return cut(region.before, constants[0]), cut(region.after, constants[1])


def _elements(half: Half, name: str) -> Array:
    bits = half.side.array(name)
    assert bits is not None
    return decode(bits, half.side.graph.values[name].type)


def _rearranged(region: Region) -> tuple[Format, Array] | None:
    """The numbers of the weights that differ, if the pass only moved them about."""
    names = [(half, region.own_weights(half)) for half in region.halves]
    types = {half.side.graph.values[name].type for half, own in names for name in own}
    if len(types) != 1 or not (element := types.pop()).is_float:
        return None
    if not all(own and all(name in half.side.boundaries for name in own) for half, own in names):
        return None
    first, second = (
        np.unique(np.concatenate([_elements(half, name).ravel() for name in own]))
        for half, own in names
    )
    return (element, first) if np.array_equal(first, second) else None


def _like(
    own: Array, element: Format, shape: tuple[int, ...], random: np.random.Generator
) -> Array:
    """Stored bits that share with `own` only a rough size, and a sign if it has just one."""
    if not element.is_float:
        return random.integers(own.min(), own.max(), shape, own.dtype, endpoint=True)
    size = finite_sizes(own).mean()
    drawn = np.ldexp(random.uniform(0.25, 1.25, shape), np.frexp(size)[1])
    signs = [sign for sign in (-1, 1) if (sign * own > 0).any()] or [1]
    return encode(drawn * random.choice(signs, shape), element)
