"""Compiles values to closures over the variables. A vector is a tuple."""

import functools
from collections.abc import Callable
from typing import Any

from kerneldbg.analyse.stepper.memory import Memory
from kerneldbg.analyse.stepper.scalars import function
from kerneldbg.ir.indexes import row_major
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.nodes import Const, Lanes, LaneSum, Node, Op, Read, Var, op

Variables = dict[str, Any]
Closure = Callable[[Variables], Any]


class Values:
    def __init__(self, kernel: Kernel, memory: Memory) -> None:
        self.kernel, self.memory = kernel, memory

    def of(self, node: Node) -> Closure:
        match node:
            case Const(type=own):
                number = own.encode(node.value) if own.is_narrow else own.round(node.value)
                return lambda _: number
            case Var(name=name):
                return lambda variables: variables[name]
            case Lanes():
                lanes = tuple(range(node.count))
                return lambda _: lanes
            case LaneSum():
                combine = function(Op(node.type, node.combine, (node, node)))
                vector = self.spread(node.vector, node.vector.lanes)
                return lambda variables: functools.reduce(combine, vector(variables))
            case Read():
                load, buffer = self.memory.load, self.kernel[node.tensor]
                positions = self.positions(node)
                if node.lanes == 1:
                    return lambda variables: load(buffer, positions(variables))[0]
                return lambda variables: load(buffer, positions(variables))
        assert isinstance(node, Op)
        return self._operation(node)

    def _operation(self, node: Op) -> Closure:
        apply = function(node)
        if node.lanes > 1:
            vectors = [self.spread(arg, node.lanes) for arg in node.args]
            return lambda variables: tuple(map(apply, *[each(variables) for each in vectors]))
        args = [self.of(arg) for arg in node.args]
        if len(args) == 2:
            left, right = args
            return lambda variables: apply(left(variables), right(variables))
        return lambda variables: apply(*[each(variables) for each in args])

    def spread(self, node: Node, lanes: int) -> Closure:
        """Always gives a tuple, in which a scalar stands for every lane."""
        value = self.of(node)
        return value if node.lanes > 1 else lambda variables: (value(variables),) * lanes

    def positions(self, access: Read) -> Closure:
        """Where each lane lies in flat memory, or None if it is masked off."""
        shape, lanes, width = self.kernel[access.tensor].shape, access.lanes, access.width
        offset, mask = row_major(access.indexes, shape).node(), access.mask
        for index, extent, margin in zip(access.indexes, shape, access.margins, strict=True):
            if margin:
                inside = op("ge", index, 0) & op("lt", index, extent)
                mask = mask & inside if mask else inside
        first = self.of(offset)

        def consecutive(variables: Variables) -> tuple[int, ...]:
            return tuple(range(start := first(variables), start + width))

        every = consecutive if width > 1 else self.spread(offset, lanes)
        if mask is None:
            return every
        wanted = self.spread(mask, lanes)
        return lambda variables: tuple(
            at if on else None for at, on in zip(every(variables), wanted(variables), strict=True)
        )
