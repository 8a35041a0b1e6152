"""Puts a formula that was made by substitution into the form that one would write."""

from collections.abc import Mapping
from dataclasses import replace

from kerneldbg.ir import indexes
from kerneldbg.ir.nodes import (
    COMPARISONS,
    Const,
    Node,
    Op,
    Read,
    Var,
    reduced_axes,
    transform,
    walk,
)
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.ir.program import Tensor
from kerneldbg.ops.positions import clamped
from kerneldbg.ops.views import View, measure


def tidy(view: View, tensors: Mapping[str, Tensor], line: int) -> Node:
    """Simplifies indexes, drops the choices that the axes' ranges decide, and sets origins."""
    if not view.size:
        return Const(view.type, 0, origin=line)
    measure(view.body)
    ranges = indexes.ranges_of((*view.axes, *reduced_axes(view.body)))
    # Only a choice by position keeps the read that it rejects from happening.
    is_unguarded = any(_chooses_by_data(each) for each in walk(view.body))

    def simple(at: Node, extent: int, margin: int) -> Node:
        at = at if isinstance(at, Var | Const) else indexes.simplify(at, ranges)
        if not is_unguarded and indexes.is_static(at):
            return at
        low, high = indexes.interval(at, ranges)
        first, last = -margin, extent + margin - 1
        return at if first <= low and high <= last else clamped(at, first, last)

    def rule(node: Node) -> Node:
        if isinstance(node, Read):
            at = tuple(map(simple, node.indexes, tensors[node.tensor].shape, node.margins))
            return replace(node, indexes=at, origin=node.origin or line)
        node = _decided(node, ranges)
        origin = 0 if node.type == INDEX else node.origin or line
        return node if node.origin == origin else replace(node, origin=origin)

    return transform(view.body, rule)


def _chooses_by_data(node: Node) -> bool:
    """Whether it is a choice by a position that depends on data."""
    if not isinstance(node, Op) or node.name != "select":
        return False
    return any(each.type == INDEX and not indexes.is_static(each) for each in walk(node.args[0]))


def _decided(node: Node, ranges: indexes.Ranges) -> Node:
    match node:
        case Op(name="select", args=(Const(value=holds), chosen, otherwise)):
            return chosen if holds else otherwise
        case Op(name="and", args=(left, right)) if node.type == BOOL:
            for known, other in ((left, right), (right, left)):
                if isinstance(known, Const):
                    return other if known.value else known
        case Op(name=name, args=(left, right)) if name in COMPARISONS and left.type == INDEX:
            # Arithmetic on data may wrap, so only positions are reasoned about.
            if indexes.is_static(node):
                low, high = indexes.linear(left - right, ranges).interval(ranges)
                gaps = low, high, min(max(low, 0), high)
                outcomes = {indexes.INDEX_OPS[name](gap, 0) for gap in gaps}
                if len(outcomes) == 1:
                    return Const(BOOL, outcomes.pop())
    return node
