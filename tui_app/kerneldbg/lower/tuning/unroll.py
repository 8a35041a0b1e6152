from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.loops import (
    Assign,
    Block,
    For,
    Kernel,
    Nest,
    Statement,
    Store,
    accesses,
    bound_names,
    map_statements,
    map_values,
    statements,
)
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import (
    Const,
    Node,
    Read,
    Var,
    index,
    reads,
    substitute,
    transform,
    variables,
    walk,
)
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.lower.base import Pass
from kerneldbg.lower.simplify_indexes import simplified


@dataclass(frozen=True)
class Unroll(Pass):
    """Unrolls register tiles, so that accumulators become variables and shared reads happen once.

    for i < 2: acc[i] += A[i] * B[k]   ->   b = B[k];  acc0 += A[0] * b;  acc1 += A[1] * b
    """

    name = "unroll"

    def apply(self, kernel: Kernel) -> Kernel:
        nests = []
        promoted: set[str] = set()
        for nest in kernel.nests:
            body = map_statements(nest.body, _unrolled)
            if body != nest.body:
                nest = replace(nest, body=map_values(body, simplified, nest.ranges))
                registers = _registers(nest, kernel)
                nest = _in_variables(nest, registers)
                promoted |= registers
            nests.append(nest)
        buffers = tuple(buffer for buffer in kernel.buffers if buffer.name not in promoted)
        return replace(kernel, buffers=buffers, nests=tuple(nests))


def _unrolled(loop: Statement) -> Iterator[Statement]:
    match loop:
        case For(role="unrolled", start=Const(value=start), stop=Const(value=stop)):
            for value in range(int(start), int(stop), loop.step):
                yield from _with(loop.body, loop.name, value)
        case _:
            yield loop


def _with(block: Block, name: str, value: int) -> Block:
    return map_values(block, lambda node, _: substitute(node, {name: index(value)}), {})


def _registers(nest: Nest, kernel: Kernel) -> set[str]:
    """The local buffers that are only ever accessed at fixed places, and all at one width."""
    widths: dict[str, set[int | None]] = {}
    for access in (each for statement in statements(nest.body) for each in accesses(statement)):
        fixed = all(isinstance(each, Const) for each in access.children)
        widths.setdefault(access.tensor, set()).add(access.width if fixed else None)
    return {
        name
        for name, used in widths.items()
        if kernel[name].role == "local" and len(used) == 1 and None not in used
    }


def _in_variables(nest: Nest, registers: set[str]) -> Nest:
    names = Names(bound_names(nest))
    held: dict[Read, Var] = {}

    def variable(node: Node) -> Node:
        if not (isinstance(node, Read) and node.tensor in registers):
            return node
        if node not in held:
            held[node] = Var(node.type, names.numbered("acc"), node.width)
        return held[node]

    def promote(statement: Statement) -> list[Statement]:
        values = tuple(transform(value, variable) for value in statement.values)
        blocks = tuple(_shared(block, names) for block in statement.blocks)
        statement = statement.rebuilt(values, blocks)
        if isinstance(statement, Store) and isinstance(target := variable(statement.target), Var):
            return [Assign(target, statement.value, origin=statement.origin)]
        return [statement]

    return replace(nest, body=map_statements(nest.body, promote))


def _shared(block: Block, names: Names) -> Block:
    """In a block of assignments, gives a name to each value that is computed more than once."""
    if not all(isinstance(statement, Assign) for statement in block):
        return block
    changing = {statement.target.name for statement in block if isinstance(statement, Assign)}
    counts = Counter(
        node for statement in block for node in walk(statement.values[0]) if node.children
    )
    result: list[Statement] = []
    named: dict[Node, Var] = {}

    def share(node: Node, parent_count: int) -> Node:
        worth = (
            counts[node] > parent_count and node.type not in (INDEX, BOOL) and not is_static(node)
        )
        if not worth or variables(node) & changing:
            if isinstance(node, Read):
                return node
            return node.with_children(tuple(share(child, parent_count) for child in node.children))
        if node not in named:
            value = share(node, counts[node])
            hint = next((read.tensor.lower() for read in reads(node)), "t")
            named[node] = Var(node.type, names.numbered(hint[0]), node.lanes, origin=node.origin)
            result.append(Assign(named[node], value, origin=node.origin))
        return named[node]

    for statement in block:
        value = share(statement.values[0], 1)
        result.append(statement.rebuilt((value,), ()))
    return tuple(result)
