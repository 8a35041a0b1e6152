"""A disturbed module for a deep model, in which a long sum is disturbed once, not at each term.

The sum S of n terms t is computed at full speed, and then goes through (S + M) - M. With
M = (sqrt(n) |S| + sum |t|) / 4, those two roundings move it about as far as its own n would.
"""

import math
from dataclasses import replace

from kerneldbg.instrument.rounding.disturbed import disturbed
from kerneldbg.ir.module import Module
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Node, Op, Reduce, op
from kerneldbg.ir.numbers import F32, F64
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.lower.pipeline import Pipeline

# A sum with fewer terms than this, over all its elements, is disturbed in the usual way.
LONG = 1 << 21


def coarsely_disturbed(program: Program) -> Module | None:
    """None if it has no long sum of products."""
    names = Names(program.names)
    tensors: list[Tensor] = []
    spared: set[str] = set()

    def apart(owner: Compute, total: Node) -> Node:
        tensors.append(Compute(names.fresh(f"{owner.name}_sum"), total.type, owner.axes, total))
        spared.add(tensors[-1].name)
        return tensors[-1].element

    def visit(owner: Compute, node: Node) -> Node:
        match node:
            case Reduce(kind="sum", body=Op(name="mul", args=(left, right))) if (
                node.type in (F32, F64) and owner.size * node.terms >= LONG
            ):
                total = apart(owner, node)
                sizes = apart(owner, replace(node, body=op("abs", left) * op("abs", right)))
                reach = (op("abs", total) * math.isqrt(node.terms) + sizes) * 0.25
                return total + reach - reach
            case Op():
                return node.with_children(tuple(visit(owner, each) for each in node.args))
        return node

    for tensor in program.tensors:
        if isinstance(tensor, Compute):
            tensor = replace(tensor, body=visit(tensor, tensor.body))
        tensors.append(tensor)
    if not spared:
        return None
    # Each sum has to stay a nest of its own, and each function a call that can be disturbed.
    pipeline = Pipeline().without(("split-reductions", "fuse-epilogues", "expand-functions"))
    module = pipeline.compile(replace(program, tensors=tuple(tensors)), shared=False)
    return disturbed(module, {each.symbol for each in module.launches if each.tensor in spared})
