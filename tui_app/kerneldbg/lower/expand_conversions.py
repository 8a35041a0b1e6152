from collections.abc import Iterator
from dataclasses import dataclass, replace

from kerneldbg.ir.loops import (
    Assign,
    Block,
    Kernel,
    Nest,
    Statement,
    While,
    bound_names,
    map_statements,
)
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const, LaneSum, Node, Op, Var, cast, op, transform
from kerneldbg.ir.numbers import F32, F64, Format
from kerneldbg.lower.base import Pass
from kerneldbg.lower.narrow_floats import extend, fused, truncate


@dataclass(frozen=True)
class ExpandConversions(Pass):
    """Spells out conversions of narrow floats on the bits, since LLVM has no fp8 or fp4 type.

    f32(x)   ->   sign = ...; normal = ...; tiny = ...; wide = bitcast(f32, unsigned | sign)
    """

    name = "expand-conversions"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(_expand_nest)


def _expand_nest(nest: Nest) -> Nest:
    names = Names(bound_names(nest))

    def expand(statement: Statement) -> Iterator[Statement]:
        expansion = _Expansion(names)
        values = tuple(transform(value, expansion.expand) for value in statement.values)
        blocks = statement.blocks
        if isinstance(statement, While):
            blocks = ((*statement.body, *expansion.statements),)
        yield from expansion.statements
        yield statement.rebuilt(values, blocks)

    return replace(nest, body=map_statements(nest.body, expand))


def arithmetic_note(element: Format) -> str:
    """Labels an operation in f32 that stands for one in a narrow format."""
    return f"{element} arithmetic"


def expanded(value: Node, names: Names) -> tuple[Block, Node]:
    """Statements to run first, and `value` with no arithmetic left on narrow floats."""
    if not _has_narrow(value):
        return (), value
    expansion = _Expansion(names)
    result = transform(value, expansion.expand)
    return tuple(expansion.statements), result


def _has_narrow(node: Node) -> bool:
    return node.type.is_narrow or any(map(_has_narrow, node.children))


class _Expansion:
    """Arithmetic on narrow floats is done in f32, which has bits enough to round only once."""

    def __init__(self, names: Names) -> None:
        self.statements: list[Statement] = []
        self._names = names
        self._origin = 0
        self._extended: dict[Node, Node] = {}
        self._expanded: dict[Node, Node] = {}

    def expand(self, node: Node) -> Node:
        if isinstance(node, LaneSum) and node.type.is_narrow:
            wide = LaneSum(F32, self._widened(node.vector), node.combine)
            return self._converted(wide, node.type, False)
        moves_bits = not isinstance(node, Op) or node.name in ("select", "bitcast")
        if moves_bits or not any(each.type.is_narrow for each in (node, *node.children)):
            return node
        assert isinstance(node, Op)
        # A tree repeats each value that is used twice, and every repeat would be many statements.
        if node not in self._expanded:
            self._expanded[node] = self._in_f32(node)
        return self._expanded[node]

    def _in_f32(self, node: Op) -> Node:
        self._origin = node.origin
        if node.name == "fma":
            doubles = (cast(self._widened(each), F64) for each in node.args)
            result = fused(*doubles, note=arithmetic_note(node.type), let=self._let)
            return self._converted(result, node.type, False)
        args = [self._widened(arg) for arg in node.args]
        result = args[0] if node.name in ("cast", "saturate") else op(node.name, *args)
        if node.type.is_narrow and result is not args[0]:
            result = self._let("unrounded", arithmetic_note(node.type), result)
        return self._converted(result, node.type, node.name == "saturate")

    def _widened(self, value: Node) -> Node:
        if not value.type.is_narrow:
            return value
        if isinstance(value, Const):
            return cast(value, F32)
        if value not in self._extended:
            self._extended[value] = extend(value, self._let)
        return self._extended[value]

    def _converted(self, value: Node, target: Format, saturate: bool) -> Node:
        if not target.is_narrow:
            return cast(value, target)
        wide = F32 if F32.holds(value.type) else F64
        return truncate(cast(value, wide), target, saturate, self._let)

    def _let(self, name: str, note: str, value: Node) -> Node:
        variable = Var(value.type, self._names.fresh(name), value.lanes)
        self.statements.append(Assign(variable, value, origin=self._origin, note=note))
        return variable
