"""From a parsed `llvm.func`, in generic or custom form, to a Function."""

import re
from itertools import islice

from kerneldbg.errors import InputError, NotRunnableError
from kerneldbg.formats.mlir.attributes import Dense, keyword
from kerneldbg.formats.mlir.llvm_dialect import table
from kerneldbg.formats.mlir.llvm_dialect.model import Block, Edge, Function, Instruction
from kerneldbg.formats.mlir.llvm_dialect.types import VOID, Type, parse_type, vector
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.tokens import Group, prefixed

# In `rawConstantIndices`, this stands for the next operand.
_DYNAMIC = -(1 << 31)


def read_function(function: Operation) -> Function:
    """Raises NotRunnableError, with the line, for an op or a type that has no meaning here."""
    if not function.body:
        raise NotRunnableError(f"line {function.line}: {function.symbol} has no body")
    blocks = [
        Block(
            block.label or "^entry",
            {name: parse_type(type_.text) for name, type_ in block.arguments.items()},
            [_located(op) for op in block.operations],
        )
        for block in function.regions[0]
    ]
    return Function(function.symbol, blocks)


def _located(op: Operation) -> Instruction:
    try:
        if not op.name.startswith("llvm."):
            raise NotRunnableError(f"{op.name} is not in the LLVM dialect")
        return _instruction(op)
    except (NotRunnableError, InputError) as error:
        raise NotRunnableError(f"line {op.line}: {error}") from None
    except (LookupError, ValueError, TypeError):
        raise NotRunnableError(f"line {op.line}: {op.name} is malformed") from None


def _instruction(op: Operation) -> Instruction:
    made = Instruction(op.name.removeprefix("llvm."), op.line, operands=tuple(op.operands))
    made.alignment = int(op.attributes.get("alignment", 0))
    if made.name == "mlir.constant":
        value = op.attributes["value"]
        made.values = tuple(value.values()) if isinstance(value, Dense) else (value,)
        if not (made.values and isinstance(made.values[0], int | float)):
            raise NotRunnableError("kerneldbg cannot read this constant")
    elif made.name == "mlir.addressof":
        made.word = str(op.attributes.get("global_name", op.symbol)).strip('@"')
    elif made.name == "call":
        made.word = str(op.attributes.get("callee", "")).lstrip("@")
    (_generic if op.generic else _custom)(op, made)
    if op.results:
        made.result = op.results[0]
        made.type = made.type if made.type != VOID else parse_type(op.result_types[0].text)
    return made


def _generic(op: Operation, made: Instruction) -> None:
    attributes = op.attributes
    if made.name in table.PREDICATES:
        predicate = attributes["predicate"]
        names = table.PREDICATES[made.name]
        made.word = names[predicate] if isinstance(predicate, int) else keyword(predicate)
    for key in ("position", "mask", "rawConstantIndices"):
        if key in attributes:
            made.numbers = tuple(None if n == _DYNAMIC else int(n) for n in attributes[key])
    made.element = parse_type(str(attributes.get("elem_type", "")))
    if made.name in ("br", "cond_br"):
        own, *counts = attributes.get("operandSegmentSizes", [0, len(op.operands)])
        passed = iter(op.operands[own:])
        pairs = zip(op.successors, counts, strict=True)
        made.edges = tuple(Edge(block, tuple(islice(passed, count))) for block, count in pairs)
        made.operands = made.operands[:own]


def _custom(op: Operation, made: Instruction) -> None:
    name, pieces = made.name, op.pieces
    if name in table.PREDICATES:
        made.word = str(pieces[0]).strip('"_')
    elif name in ("getelementptr", "extractvalue", "insertvalue", "shufflevector"):
        words = (str(item[0]) for item in op.groups("[")[0].items)
        made.numbers = tuple(int(word) if re.fullmatch(r"-?\d+", word) else None for word in words)
    if name == "getelementptr":
        made.element = parse_type(str(pieces[-1]))
    elif name == "alloca":
        made.element = parse_type(str(pieces[pieces.index("x") + 1]))
    elif name == "extractvalue":
        made.type = _member(parse_type(op.types[0].text), made.numbers)
    elif name == "shufflevector":
        made.type = vector(len(made.numbers), parse_type(op.types[0].text).scalar)
    elif name in ("insertvalue", "insertelement"):
        # The custom form names what is inserted first.
        made.operands = (op.operands[1], op.operands[0], *op.operands[2:])
    elif name in ("br", "cond_br"):
        made.operands = made.operands[: name == "cond_br"]
        made.edges = tuple(
            Edge(piece, tuple(prefixed([after])) if isinstance(after, Group) else ())
            for piece, after in zip(pieces, [*pieces[1:], ""], strict=True)
            if isinstance(piece, str) and piece[0] == "^"
        )


def _member(aggregate: Type, position: tuple[int | None, ...]) -> Type:
    for number in position:
        aggregate = aggregate.member(number or 0)
    return aggregate
