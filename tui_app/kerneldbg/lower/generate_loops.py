from dataclasses import dataclass, replace

from kerneldbg.ir.loops import (
    Assign,
    Block,
    Define,
    For,
    Kernel,
    Nest,
    Statement,
    Store,
    over_box,
)
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import REDUCTIONS, Node, Reduce, Var, index, op, variables
from kerneldbg.ir.program import Compute
from kerneldbg.lower.base import Pass


@dataclass(frozen=True)
class GenerateLoops(Pass):
    """Turns each formula into loops, with an accumulator for each reduction.

    C[i] = sum(A[i, k] for k)   ->   for i: acc = 0; (for k: acc = acc + A[i, k]); C[i] = acc
    """

    name = "generate-loops"
    required = True

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(lambda nest: _loops(nest, kernel))


def _loops(nest: Nest, kernel: Kernel) -> Nest:
    match nest.body:
        case (Define(tensor=Compute() as tensor),):
            names = Names(variables(tensor.body))
            names.reserve(axis.name for axis in tensor.axes)
            names.reserve(kernel.program.names)
            before: list[Statement] = []
            value = _hoist_reductions(tensor.body, before, names)
            body = (*before, Store(tensor.element, value, origin=tensor.origin))
            return replace(nest, body=over_box(tensor.axes, body, tensor.origin))
    return nest


def _hoist_reductions(node: Node, before: list[Statement], names: Names) -> Node:
    if not isinstance(node, Reduce):
        return node.with_children(
            tuple(_hoist_reductions(each, before, names) for each in node.children)
        )
    total = Var(node.type, names.fresh("acc"), origin=node.origin)
    inner: list[Statement] = []
    term = _hoist_reductions(node.body, inner, names)
    update = replace(op(REDUCTIONS[node.kind], total, term), origin=node.origin)
    body: Block = (*inner, Assign(total, update, origin=node.origin))
    for axis in reversed(node.axes):
        body = (For(axis.name, index(axis.start), index(axis.stop), body, origin=node.origin),)
    before += [Assign(total, node.identity, origin=node.origin), *body]
    return total
