"""Rules that make two formulas of one, and one of two."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.ir.indexes import Ranges
from kerneldbg.ir.nodes import Node, Read, Reduce, reduced_axes, substitute, transform
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import Rule, require
from kerneldbg.rewrite.inline import inline_reads, reindexes

MOST_SPLIT = 3


@dataclass(frozen=True)
class SplitStage(Rule):
    """Takes some summed variables, joined by +, out into a sum of their own.

    C = sum(f(r, c) for r, c)   ->   S[r] = sum(f(r, c) for c);  C = sum(S[r] for r)
    """

    name = "split-stage"
    variables: str = ""

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        body = tensor.body
        require(isinstance(body, Reduce), f"{tensor.name} is not a reduction")
        assert isinstance(body, Reduce)
        named = {
            base.axis_named(body.axes, name, "summed variable")
            for name in self.variables.split("+")
        }
        outer = tuple(axis for axis in body.axes if axis in named)
        inner = tuple(axis for axis in body.axes if axis not in named)
        require(inner, "at least one summed variable must stay inside")
        partial = base.formula(
            base.stage_name(program), (*tensor.axes, *outer), replace(body, axes=inner)
        )
        total = replace(body, axes=outer, body=partial.element)
        return base.replaced(
            program, tensor, partial, base.formula(tensor.name, tensor.axes, total)
        )

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        names = [axis.name for axis in base.summed_axes(tensor)]
        for count in range(1, min(len(names), MOST_SPLIT + 1)):
            yield from (
                cls(tensor.name, "+".join(some)) for some in itertools.combinations(names, count)
            )


@dataclass(frozen=True)
class MergeStage(Rule):
    """Puts a tensor's formula in the place of each read of it.

    S[i, j] = A[j, i];  C[i] = S[i, 2*i]   ->   C[i] = A[2*i, i]
    """

    name = "merge-stage"

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        readers = program.readers(tensor.name)
        require(readers, f"no formula reads {tensor.name}")

        def merged(reader: Tensor) -> Tensor:
            if reader not in readers:
                return reader
            require(isinstance(reader, Compute), f"{reader.name} takes {tensor.name} whole")
            assert isinstance(reader, Compute)
            reader = inline_reads(reader, program, {tensor.name}) if reindexes(tensor) else reader
            return _inlined(reader, tensor)

        return program.map(merged)


def _inlined(reader: Compute, tensor: Compute) -> Compute:
    names = base.axis_names(reader)

    def apart(node: Node) -> Node:
        """Its summed variables must not capture those of the reader."""
        if not isinstance(node, Reduce):
            return node
        axes = tuple(replace(axis, name=names.fresh(axis.name)) for axis in node.axes)
        values = {old.name: new.var for old, new in zip(node.axes, axes, strict=True)}
        return replace(node, axes=axes, body=substitute(node.body, values))

    def inline(read: Read, ranges: Ranges) -> Node:
        if read.tensor != tensor.name:
            return read
        reaches_padding = read.padding and base.padded_to_fit(read, tensor, ranges).padding
        require(
            not reaches_padding,
            f"{reader.name} reads the padding of {tensor.name}, which its formula does not give",
        )
        # Marked first, so that neither renaming can touch the other's variables.
        marked = substitute(
            tensor.body,
            {axis.name: replace(axis.var, name=f"#{axis.name}") for axis in tensor.axes},
        )
        values = {
            f"#{axis.name}": index for axis, index in zip(tensor.axes, read.indexes, strict=True)
        }
        return substitute(transform(marked, apart), values)

    # A fresh name must also differ from those that are still to be renamed.
    names.reserve(axis.name for axis in reduced_axes(tensor.body))
    body = base.with_reads_changed(reader, inline).body
    match body:
        case Reduce(body=Reduce() as inner) if inner.kind == body.kind:
            body = replace(body, axes=(*body.axes, *inner.axes), body=inner.body)
    return base.formula(reader.name, reader.axes, body)
