from dataclasses import dataclass

from kerneldbg.ir.indexes import Linear, Ranges, interval, is_static, simplify
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.nodes import Const, Node, Op, Read
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.lower.base import Pass

TRUE = Const(BOOL, True)


@dataclass(frozen=True)
class SimplifyIndexes(Pass):
    """Folds index arithmetic, and drops the tests that the loop ranges settle.

    for i < 4: A[(4*j + i)//4, (4*j + i)%4]   ->   for i < 4: A[j, i]
    """

    name = "simplify-indexes"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map_values(simplified)


def simplified(node: Node, ranges: Ranges) -> Node:
    if not node.children:
        return node
    if node.type == INDEX and node.lanes == 1 and is_static(node):
        return simplify(node, ranges)
    node = node.with_children(tuple(simplified(child, ranges) for child in node.children))
    match node:
        case Op(name="add" | "sub") if node.type == INDEX and node.lanes > 1:
            return Linear.of(node).node()
        case Op(name="lt" | "ge", args=(left, right)) if left.type == INDEX and is_static(node):
            low, high = interval(left - right, ranges)
            if high < 0 or low >= 0:
                return Const(BOOL, (high < 0) == (node.name == "lt"))
        case Op(name="and", args=(left, right)) if TRUE in (left, right):
            return right if left == TRUE else left
        case Read() if node.mask == TRUE:
            return Read(node.type, node.tensor, node.indexes, width=node.width, origin=node.origin)
    return node
