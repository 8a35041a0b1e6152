"""What a formula computes, whatever shapes and names its tensors are seen under."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kerneldbg.ir.indexes import (
    Interval,
    Linear,
    interval,
    is_static,
    linear,
    ranges_of,
    row_major,
    scoped,
)
from kerneldbg.ir.nodes import Axis, Node, Read, Reduce, Var, index, transform
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Compute, Program

Axes = tuple[Axis, ...]


class Form:
    """It is hashed once, since a model's are looked up on every set of inputs."""

    def __init__(self, parts: object) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and self._parts == other._parts


def form_of(program: Program, tensor: Compute) -> Form:
    """Two with one form give the same row-major elements from the same row-major operands."""
    element, axes, body = tensor.formula
    return _form(element, axes, body, tuple(program[name].axes for name in tensor.operands))


@functools.lru_cache(maxsize=1024)
def _form(element: object, axes: Axes, body: Node, operands: Sequence[Axes]) -> Form:
    ranges: dict[str, Interval] = {}

    def bound(own: Axes, outer: Mapping[str, Node]) -> tuple[object, dict[str, Node]]:
        """Variables are numbered and start at 0. One that has a single value is that value."""
        scope = {**outer, **{each.name: index(each.start) for each in own}}
        kept = [each for each in own if each.extent != 1]
        for each in kept:
            ranges[name := f"v{len(ranges)}"] = 0, each.extent - 1
            scope[each.name] = Var(INDEX, name) + each.start
        return tuple(each.extent for each in kept), scope

    def position(node: Node, scope: Mapping[str, Node]) -> Node:
        return transform(node, lambda each: scope[each.name] if isinstance(each, Var) else each)

    def spelled(node: Node, scope: Mapping[str, Node]) -> object:
        if node.type == INDEX and is_static(node):
            return _terms(linear(position(node, scope), ranges))
        if isinstance(node, Reduce):
            extents, inner = bound(node.axes, scope)
            return node.kind, node.type, extents, spelled(node.body, inner)
        if isinstance(node, Read) and all(map(is_static, node.children)):
            own = operands[int(node.tensor)]
            at = [position(e, scope) - a.start for e, a in zip(node.indexes, own, strict=True)]
            reach = zip((interval(each, ranges) for each in at), own, strict=True)
            if all(low >= 0 and high < axis.extent for (low, high), axis in reach):
                flat = row_major(at, (axis.extent for axis in own)).node()
                return node.type, node.tensor, _terms(linear(flat, ranges))
        # Outside its tensor a read gives zero, so there the shape matters.
        edges = operands[int(node.tensor)] if isinstance(node, Read) else ()
        bare = node.with_children(tuple(Var(each.type, "") for each in node.children))
        return bare, edges, *(spelled(each, scope) for each in node.children)

    extents, scope = bound(axes, {})
    return Form((element, extents, spelled(body, scope)))


@functools.lru_cache(maxsize=256)
def padded_apart(tensor: Compute) -> tuple[Compute, ...]:
    """The padded operand of its sum as a tensor, which later stages have too, and then itself."""
    found = [
        (node, ranges)
        for node, ranges in (
            scoped(tensor.body, ranges_of(tensor.axes)) if tensor.terms > 1 else ()
        )
        if isinstance(node, Read) and node.padding and all(map(is_static, node.indexes))
    ]
    if len(found) != 1:
        return (tensor,)
    [(read, ranges)] = found
    reach = (interval(each, ranges) for each in read.indexes)
    axes = tuple(Axis(f"i{n}", int(low), int(high) + 1) for n, (low, high) in enumerate(reach))
    body = replace(read, indexes=tuple(each.var for each in axes))
    padded = Compute(f"{tensor.name} padded", read.type, axes, body)
    inner = transform(tensor.body, lambda each: padded[read.indexes] if each == read else each)
    return padded, replace(tensor, body=inner)


def _terms(form: Linear) -> object:
    return frozenset(form.strides.items()), form.constant
