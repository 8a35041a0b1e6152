import math
from dataclasses import dataclass, replace

from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Axis, Node, Op, Reduce, reads, variables, walk
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.lower.base import ExpressionPass


@dataclass(frozen=True)
class SplitReductions(ExpressionPass):
    """Gives a reduction its own tensor, where a formula has several or would repeat one.

    C[i, j] = A[i, j] / sum(A[i, k] for k)   ->   S[i] = sum(A[i, k] for k);  C[i, j] = A[i, j]/S[i]
    """

    name = "split-reductions"

    def apply(self, program: Program) -> Program:
        names = Names(program.names)
        sizes = {each.name: each.size for each in program.tensors}
        tensors: list[Tensor] = []
        for tensor in program.tensors:
            tensors += _split(tensor, names, sizes)
        return replace(program, tensors=tuple(tensors))


def _split(tensor: Tensor, names: Names, sizes: dict[str, int]) -> list[Tensor]:
    if not (isinstance(tensor, Compute) and tensor.size):
        return [tensor]
    count = len([node for node in walk(tensor.body) if isinstance(node, Reduce)])
    parts: dict[tuple[Node, tuple[Axis, ...]], Tensor] = {}

    def visit(node: Node, scope: tuple[Axis, ...]) -> Node:
        """It stays out of a choice, whose condition may be what keeps a read in bounds."""
        if isinstance(node, Op) and node.name != "select":
            return node.with_children(tuple(visit(each, scope) for each in node.args))
        if not (isinstance(node, Reduce) and node.terms):
            return node
        bound = {axis.name for axis in node.axes}
        outer = tuple(axis for axis in scope if axis.name not in bound)
        total = node.with_children((visit(node.body, (*outer, *node.axes)),))
        uses = variables(total)
        axes = tuple(axis for axis in outer if axis.name in uses)
        size = math.prod(axis.extent for axis in axes)
        # An inner sum may have far more values than any tensor that there is.
        fits = size <= max([tensor.size, *(sizes[each.tensor] for each in reads(total))])
        if node is tensor.body or not fits or (count == 1 and size == tensor.size):
            return total
        if (total, axes) not in parts:
            name = names.fresh(f"{tensor.name}_{node.kind}")
            parts[total, axes] = Compute(name, node.type, axes, total, origin=node.origin)
            sizes[name] = size
        return replace(parts[total, axes].element, origin=node.origin)

    body = visit(tensor.body, tensor.axes) if count else tensor.body
    return [*parts.values(), replace(tensor, body=body)] if parts else [tensor]
