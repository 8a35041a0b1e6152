"""Prints values and programs in the `.kd` notation, which is a subset of Python's syntax."""

from collections.abc import Iterable

from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.nodes import Axis, Const, Lanes, LaneSum, Node, Op, Read, Reduce, Var, origins
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.ir.ordering import Sort, View
from kerneldbg.ir.program import Call, Compute, Constant, Input, Layout, Program, Tensor

WIDTH = 96
CONDITIONAL, COMPARISON, ATOM = 0, 1, 9
# Name -> symbol and Python's precedence.
INFIX = {
    "lt": ("<", 1), "le": ("<=", 1), "gt": (">", 1), "ge": (">=", 1), "eq": ("==", 1),
    "ne": ("!=", 1), "or": ("|", 2), "xor": ("^", 3), "and": ("&", 4), "shl": ("<<", 5),
    "shr": (">>", 5), "add": ("+", 6), "sub": ("-", 6), "mul": ("*", 7), "div": ("/", 7),
    "floordiv": ("//", 7), "mod": ("%", 7),
}  # fmt: skip


def spell(node: Node, bare: bool = False) -> str:
    """`bare` says that the context gives a constant its type."""
    return _spell(node, bare)[0]


def _spell(node: Node, bare: bool) -> tuple[str, int]:
    match node:
        case Const():
            return (_literal(node) if bare else f"{node.type}({_literal(node)})"), ATOM
        case Var():
            return node.name, ATOM
        case Lanes():
            return f"lanes({node.count})", ATOM
        case LaneSum(combine=combine):
            return f"lane{'sum' if combine == 'add' else combine}({spell(node.vector)})", ATOM
        case Read(mask=Node() as mask):
            return f"{element(node)} if {spell(mask)} else 0", CONDITIONAL
        case Read():
            return element(node), ATOM
        case Reduce():
            return f"{node.kind}({_operand(node.body, COMPARISON)} {_generators(node)})", ATOM
    assert isinstance(node, Op)
    return _spell_op(node)


def _spell_op(node: Op) -> tuple[str, int]:
    values = node.args[1:] if node.name == "select" else node.args
    typed = any(not isinstance(arg, Const) for arg in values)
    if node.name == "select":
        condition = _operand(node.args[0], COMPARISON)
        chosen = _operand(values[0], COMPARISON, typed)
        otherwise = _operand(values[1], CONDITIONAL, bare=True)
        return f"{chosen} if {condition} else {otherwise}", CONDITIONAL
    if node.name in INFIX:
        return _spell_infix(node, typed)
    arguments = ", ".join(spell(arg, typed) for arg in values)
    if node.name == "cast":
        return f"{node.type}({arguments})", ATOM
    if node.name in ("saturate", "bitcast"):
        return f"{node.name}({node.type}, {arguments})", ATOM
    return f"{node.name}({arguments})", ATOM


def _spell_infix(node: Op, typed: bool) -> tuple[str, int]:
    symbol, level = INFIX[node.name]
    left, right = node.args
    tight = node.type == INDEX and node.name in ("mul", "floordiv", "mod")
    if tight and node.name == "mul":
        # i//2*j would read as i//(2*j).
        left_level = ATOM
    elif level == COMPARISON:
        # Python would chain a < b == c.
        left_level = level + 1
    else:
        left_level = level
    parts = _operand(left, left_level, typed), symbol, _operand(right, level + 1, bare=True)
    return ("" if tight else " ").join(parts), level


def _operand(node: Node, level: int, bare: bool = False) -> str:
    """In brackets, unless it binds at least as tightly as `level`."""
    text, own = _spell(node, bare)
    return text if own >= level else f"({text})"


def _literal(constant: Const) -> str:
    if constant.type == BOOL:
        return str(bool(constant.value))
    if constant.type.kind == "unsigned" and constant.value > 64:
        return f"0x{int(constant.value):X}"
    return constant.text


def _commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items)) or "()"


def element(read: Read) -> str:
    indexes = [spell(each, bare=True) for each in read.indexes]
    if read.width > 1:
        indexes[-1] += f" :+ {read.width}"
    padding = f".pad({_commas(read.padding)})" if read.padding else ""
    return f"{read.tensor}{padding}[{_commas(indexes)}]"


def _generators(node: Reduce) -> str:
    return " ".join(
        f"for {axis.name} in range({f'{axis.start}, ' if axis.start else ''}{axis.stop})"
        for axis in node.axes
    )


def spell_axes(axes: Iterable[Axis]) -> str:
    return _commas(f"{a.name}:{f'{a.start}:' if a.start else ''}{a.stop}" for a in axes)


def heading(tensor: Tensor) -> str:
    """A tensor's statement, short of the formula if it has one."""
    match tensor:
        case Compute(routine=None):
            return f"{tensor.name}[{spell_axes(tensor.axes)}] ="
        case Compute(routine=routine) if routine:
            call = f"{routine.kind}({_commas(routine.args)})" if routine.args else routine.kind
            return f"{tensor.name}[{spell_axes(tensor.axes)}]: {call} ="
        case Constant():
            return f"{_declaration(tensor)} = constant(...)"
        case Call():
            call = f"{type(tensor.callee).__name__.lower()}({', '.join(tensor.arguments)})"
            return f"{_declaration(tensor)} = {call}[{tensor.result}]"
        case Layout():
            options = f"axis={tensor.axis}, factor={tensor.factor}"
            return f"{tensor.name} = layout({tensor.source}, {options})"
        case View():
            where = f"shape={tensor.shape}, strides={tensor.strides}, offset={tensor.offset}"
            return f"{tensor.name} = view({tensor.source}, {where})"
        case Sort():
            kth = f", kth={tensor.kth}" if tensor.partitions else ""
            keys = f", keys={tensor.keys}" if tensor.keys else ""
            return f"{tensor.name} = {tensor.kind}({tensor.source}{kth}, axis={tensor.axis}{keys})"
    assert isinstance(tensor, Input)
    return _declaration(tensor)


def _declaration(tensor: Tensor) -> str:
    return f"{tensor.name}: {tensor.type}[{_commas(tensor.shape)}]"


def statement(tensor: Tensor, indent: str = "") -> list[Line]:
    own = frozenset({tensor.origin})
    if not isinstance(tensor, Compute):
        return [Line(indent + heading(tensor), own)]
    body = tensor.body
    whole = f"{indent}{heading(tensor)} {spell(body)}"
    if len(whole) <= WIDTH:
        return [Line(whole, own | origins(body))]
    if isinstance(body, Reduce):
        opening = f"{body.kind}("
        inner = [
            Line(f"{indent}    {_operand(body.body, COMPARISON)}", origins(body.body)),
            Line(f"{indent}    {_generators(body)}", frozenset({body.origin})),
        ]
    else:
        opening = "("
        inner = [Line(f"{indent}    {spell(body)}", origins(body))]
    return [Line(f"{indent}{heading(tensor)} {opening}", own), *inner, Line(f"{indent})")]


def declarations(program: Program) -> list[Line]:
    return [line for tensor in program.inputs for line in statement(tensor)]


def definitions(program: Program, indent: str = "") -> list[Line]:
    lines: list[Line] = []
    shown: set[object] = set()
    for tensor in program.definitions:
        lines += statement(tensor, indent)
        if isinstance(tensor, Call) and tensor.site not in shown:
            shown.add(tensor.site)
            lines += _callee(tensor, f"{indent}    ")
    if not lines or program.outputs != (program.tensors[-1].name,):
        lines.append(Line(f"{indent}return {_commas(program.outputs)}"))
    return lines


def _callee(call: Call, indent: str) -> list[Line]:
    lines = []
    for name, program in call.callee.programs.items():
        head = f"{indent}def {name}({', '.join(map(heading, program.inputs))}):"
        lines.append(Line(head, frozenset(each.origin for each in program.inputs)))
        lines += definitions(program, f"{indent}    ")
    return lines


def program_listing(program: Program) -> Listing:
    return Listing("kd", [*declarations(program), Line(""), *definitions(program)])
