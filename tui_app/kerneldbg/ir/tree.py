"""A program as a tree: each tensor's formula hangs under the first read of it."""

from collections.abc import Iterable

from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.nodes import Node, Op, Read, Reduce, origins, reads
from kerneldbg.ir.notation import INFIX, heading, spell, spell_axes
from kerneldbg.ir.ordering import View
from kerneldbg.ir.program import Call, Compute, Input, Program, Tensor

SYMBOLS = {"sum": "Σ", "prod": "Π", "mul": "×", "div": "÷", "select": "if"}


def program_tree(program: Program) -> Listing:
    forest = Forest(program)
    lines = [
        line for name in program.outputs if name not in forest.shown for line in forest.tree(name)
    ]
    lines.extend(
        Line(heading(each), frozenset({each.origin}))
        for each in program.inputs
        if each.name not in forest.shown
    )
    return Listing("tree", lines)


class Forest:
    """Trees that show each tensor once between them. `roots` hang under no other tensor."""

    def __init__(self, program: Program, roots: Iterable[str] = ()) -> None:
        self._program, self.shown = program, set(roots)
        self._sites: set[object] = set()

    def tree(self, name: str, depth: int = 0) -> list[Line]:
        lines: list[Line] = []
        stack: list[tuple[Tensor | Node, int]] = [(self._program[name], depth)]
        while stack:
            item, depth = stack.pop()
            if isinstance(item, Tensor):
                if lines and (item.name in self.shown or isinstance(item, Input)):
                    continue
                self.shown.add(item.name)
            line, children = _row(item, self._program)
            lines.append(Line("  " * depth + line.text, line.origins))
            if isinstance(item, Call) and item.site not in self._sites:
                self._sites.add(item.site)
                lines += _callee(item, "  " * (depth + 1))
            stack.extend((child, depth + 1) for child in reversed(children))
        return lines


def _callee(call: Call, indent: str) -> list[Line]:
    lines = []
    for name, program in call.callee.programs.items():
        lines.append(Line(f"{indent}{name}({', '.join(each.name for each in program.inputs)})"))
        lines += [Line(f"{indent}  {e.text}", e.origins) for e in program_tree(program).lines]
    return lines


def _row(item: Tensor | Node, program: Program) -> tuple[Line, list[Tensor | Node]]:
    own = frozenset({item.origin})
    match item:
        case Compute():
            return Line(heading(item), own), [item.body]
        case View():
            return Line(heading(item), own), [item.spelled().body]
        case Tensor():
            return Line(heading(item), own), [program[name] for name in item.operands]
        case Read():
            return Line(spell(item), own), [program[each.tensor] for each in reads(item)]
        case Reduce():
            symbol = SYMBOLS.get(item.kind, item.kind)
            return Line(f"{symbol} {spell_axes(item.axes)}", own), [item.body]
        case Op() if not is_static(item):
            return Line(_label(item), own), list(item.args)
    return Line(spell(item, bare=True), origins(item)), []


def _label(node: Op) -> str:
    if node.name == "cast":
        return f"{node.args[0].type} → {node.type}"
    if node.name in ("saturate", "bitcast"):
        return f"{node.name} {node.args[0].type} → {node.type}"
    if node.name in SYMBOLS:
        return SYMBOLS[node.name]
    return INFIX[node.name][0] if node.name in INFIX else node.name
