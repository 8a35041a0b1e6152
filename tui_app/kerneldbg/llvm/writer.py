"""A `model.Module` as text, in the spelling of the LLVM that we run."""

from collections.abc import Iterable, Iterator

from kerneldbg.llvm import vocabulary
from kerneldbg.llvm.model import Attachments, Function, Instruction, Module, Variable
from kerneldbg.llvm.tokens import escaped, is_number, quoted
from kerneldbg.llvm.types import FunctionType
from kerneldbg.llvm.values import Global, Local, Operand

# Some text, and the line that it had, or 0.
Piece = tuple[int, str]


def write(module: Module, keep_lines: bool = False) -> str:
    """With `keep_lines`, everything is on its own `line`, or on the current one if that is past.

    Otherwise each instruction has a line to itself.
    """
    # LLVM must know a type's size before its first use.
    head = [
        f"{key} {'= ' * (key != 'module asm')}{escaped(value)}"
        for key, value in module.properties.items()
    ]
    head += [f"%{quoted(name)} = type {type_}" for name, type_ in module.types.items()]
    head += [f"${quoted(name)} = comdat {kind}" for name, kind in module.comdats.items()]
    items: list[Function | Variable] = [*module.globals.values(), *module.functions.values()]
    placed: list[Function | Variable] = []
    if keep_lines:
        placed = sorted((each for each in items if each.line), key=lambda each: each.line)
        items = [each for each in items if not each.line]
        head = [_on_their_lines([*((0, each) for each in head), *_pieces(placed)])]
    metadata = [f"!{name} = {node}" for name, node in module.metadata.items()]
    return "\n".join([*head, *(text for _, text in _pieces(items)), *metadata, ""])


def _on_their_lines(pieces: Iterable[Piece]) -> str:
    parts: list[str] = []
    current = 1
    for line, text in pieces:
        parts += ["\n" * (line - current) or " " * bool(parts), text]
        current = max(current, line) + text.count("\n")
    return "".join(parts)


def _pieces(items: Iterable[Function | Variable]) -> Iterator[Piece]:
    for item in items:
        if isinstance(item, Variable):
            yield item.line, _variable(item)
            continue
        yield item.line, _heading(item)
        numbers = [int(each.name) for each in item.parameters if is_number(each.name)]
        implied = str(max(numbers, default=-1) + 1)
        for position, block in enumerate(item.blocks):
            if position or block.label != implied:
                yield block.line, f"{quoted(block.label)}:"
            for instruction in block.instructions:
                yield instruction.line, f"  {write_instruction(instruction)}"
        if item.is_definition:
            yield item.last_line, "}"


def _spaced(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)


def _listed(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))


def _attached(metadata: Attachments) -> list[str]:
    return [f"!{kind} {value}" for kind, value in metadata]


def _variable(variable: Variable) -> str:
    head = _spaced(Global(variable.name), "=", variable.qualifiers, variable.kind, variable.type)
    if initialiser := variable.initialiser:
        head += (
            f", {initialiser}" if variable.kind in ("alias", "ifunc") else f" {initialiser.value}"
        )
    return _listed([head, *variable.attributes, *_attached(variable.metadata)])


def _heading(function: Function) -> str:
    listed = [_spaced(each.type, each.attributes, Local(each.name)) for each in function.parameters]
    signature = _spaced(
        function.qualifiers,
        function.return_attributes,
        function.result,
        f"{Global(function.name)}({_listed(listed + ['...'] * function.variadic)})",
        function.attributes,
        *(f"{kind} {operand}" for kind, operand in function.constants),
    )
    if function.is_definition:
        return _spaced("define", signature, *_attached(function.metadata), "{")
    return _spaced("declare", *_attached(function.metadata), signature)


def write_instruction(instruction: Instruction) -> str:
    flags = instruction.flags
    text = _spaced(
        instruction.result is not None and f"{Local(instruction.result)} =",
        *(flags & vocabulary.TAILS),
        instruction.opcode,
        *(each for each in vocabulary.FLAGS if each in flags) if flags else (),
        instruction.predicate,
        _call(instruction) if instruction.target else _operands(instruction),
    )
    if not instruction.target:
        for each in instruction.attributes:
            text += f" {each}" if each.name in vocabulary.ORDERINGS else f", {each}"
    return _listed([text, *_attached(instruction.metadata)])


def _operands(instruction: Instruction) -> str:
    opcode, operands, type_ = instruction.opcode, instruction.operands, instruction.type
    if opcode in vocabulary.BINARY or opcode in vocabulary.COMPARISONS:
        return f"{operands[0]}, {operands[1].value}"
    if opcode in vocabulary.CASTS:
        return f"{operands[0]} to {type_}"
    labels = [f"label {Local(each)}" for each in instruction.labels]
    match opcode:
        case "load":
            return f"{type_}, {operands[0]}"
        case "va_arg":
            return f"{operands[0]}, {type_}"
        case "alloca" | "getelementptr":
            return _listed([instruction.source_type, *operands])
        case "phi":
            pairs = zip(operands, instruction.labels, strict=True)
            return f"{type_} " + _listed(f"[ {each.value}, {Local(at)} ]" for each, at in pairs)
        case "switch":
            first, *cases = (f"{each}, {to}" for each, to in zip(operands, labels, strict=True))
            return _spaced(first, "[", *cases, "]")
        case "indirectbr":
            return f"{operands[0]}, [{_listed(labels)}]"
        case "landingpad":
            return _spaced(type_, *(_spaced(kind, *given) for kind, given in instruction.bundles))
        case "ret" if not operands:
            return "void"
    return _listed([*operands, *labels, *instruction.indices])


def _call(call: Instruction) -> str:
    assert call.target
    type_ = call.target.type
    is_implied = type_ == FunctionType(call.type, tuple(each.type for each in call.operands))
    bundles = _listed(f"{escaped(tag)}({_listed(operands)})" for tag, operands in call.bundles)
    text = _spaced(
        call.return_attributes,
        call.type if is_implied else type_,
        f"{call.target.value}({_listed(map(_argument, call.operands))})",
        call.attributes,
        bundles and f"[ {bundles} ]",
    )
    if not call.labels:
        return text
    normal, *others = (f"label {Local(each)}" for each in call.labels)
    rest = f"unwind {others[0]}" if call.opcode == "invoke" else f"[{_listed(others)}]"
    return f"{text} to {normal} {rest}"


def _argument(operand: Operand) -> str:
    return _spaced(operand.type, operand.attributes, operand.value)
