"""Integer arithmetic on constants, so that sizes and offsets are known before a stage runs."""

import operator
from collections.abc import Callable

from kerneldbg.ir.nodes import COMPARISONS, Const, Node, Op

_OPS: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "abs": abs,
    "min": min,
    "max": max,
    "cast": int,
    "bitcast": int,
    "select": lambda condition, chosen, otherwise: chosen if condition else otherwise,
}
# These fold where the right operand is from 1 to the limit.
_PARTIAL = {"floordiv": operator.floordiv, "mod": operator.mod}
_SHIFTS = {"shl": operator.lshift, "shr": operator.rshift}


def fold(node: Node) -> Node:
    """A Const if `node` is made of integer constants alone, and otherwise `node`."""
    if not isinstance(node, Op) or node.type.is_float:
        return node
    values = []
    for arg in map(fold, node.args):
        if not isinstance(arg, Const) or arg.type.is_float:
            return node
        values.append(int(arg.type.round(arg.value)))
    if node.name in _PARTIAL and values[1] > 0:
        return Const(node.type, _PARTIAL[node.name](*values))
    if node.name in _SHIFTS and 0 <= values[1] < node.type.bits:
        return Const(node.type, node.type.round(_SHIFTS[node.name](*values)))
    if node.name in _OPS:
        return Const(node.type, node.type.round(_OPS[node.name](*values)))
    return node
