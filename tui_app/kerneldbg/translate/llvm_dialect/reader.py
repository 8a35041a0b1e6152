"""From a parsed `llvm.func`, in generic or custom form, to a Function."""

import re
from itertools import islice

from kerneldbg.errors import InputError, NotRunnableError
from kerneldbg.mlir.attributes import Dense, keyword
from kerneldbg.mlir.flags import promises
from kerneldbg.mlir.operation import MALFORMED, Operation
from kerneldbg.mlir.tokens import Group, prefixed, split
from kerneldbg.translate.llvm_dialect import assembly, table
from kerneldbg.translate.llvm_dialect.model import Block, Edge, Function, Instruction
from kerneldbg.translate.llvm_dialect.types import parse_type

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
        return read_instruction(op)
    except (NotRunnableError, InputError) as error:
        raise NotRunnableError(f"line {op.line}: {error}") from None
    except MALFORMED:
        raise NotRunnableError(f"line {op.line}: {op.name} is malformed") from None


def read_instruction(op: Operation) -> Instruction:
    made = Instruction(op.name.removeprefix("llvm."), op.line, operands=tuple(op.operands))
    made.promises = tuple(promises(op))
    made.alignment = int(op.attributes.get("alignment", 0))
    if made.name == "mlir.constant":
        value = op.attributes["value"]
        made.values = tuple(value.values()) if isinstance(value, Dense) else (value,)
        if not (made.values and isinstance(made.values[0], int | float)):
            raise NotRunnableError("kerneldbg cannot read this constant")
    elif made.name == "mlir.addressof":
        made.word = str(op.attributes.get("global_name", op.symbol)).strip('@"')
    elif made.name == "call":
        made.word = op.callee
    elif made.name == "atomicrmw":
        kind = op.attributes.get("bin_op", op.pieces[0])
        number = kind if op.generic else table.UPDATES.index(kind.strip("_"))
        made.word = table.UPDATES[number]
    elif made.name == "switch":
        made.numbers = tuple(switch_cases(op))
    (_generic if op.generic else _custom)(op, made)
    if op.results:
        made.result, made.type = op.results[0], parse_type(op.result_types[0].text)
    if made.name in ("getelementptr", "alloca"):
        pointer = parse_type(op.types[0].text) if made.name == "getelementptr" else made.type
        made.element = pointer.scalar.target or made.element
    elif made.name == "inline_asm" and (mask := assembly.shuffle_mask(op)):
        made.name, made.numbers = "shufflevector", mask
    elif made.name.endswith(".stepvector"):
        made.name, made.values = "mlir.constant", tuple(range(made.type.count))
    return made


def switch_cases(op: Operation) -> list[int]:
    """Those of a `cf.switch` or an `llvm.switch`, whose default is its first successor."""
    if op.generic:
        return [*map(int, op.attributes["case_values"].values())] if op.successors[1:] else []
    pieces = op.groups("[")[0].pieces
    return [int(str(each[0])) for each in split(pieces) if each[0] != "default"]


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
    if made.name in table.BRANCHES:
        sizes = attributes.get("operandSegmentSizes") or attributes.get("operand_segment_sizes")
        own, *counts = sizes or [0, len(op.operands)]
        if made.name == "switch":
            counts[1:] = attributes["case_operand_segments"]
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
    elif name in ("insertvalue", "insertelement"):
        # The custom form names what is inserted first.
        made.operands = (op.operands[1], op.operands[0], *op.operands[2:])
    elif name in table.BRANCHES:
        made.operands = () if name == "br" else made.operands[:1]
        pieces = [*pieces, *(each for cases in op.groups("[") for each in cases.pieces)]
        made.edges = tuple(
            Edge(piece, tuple(prefixed([after])) if isinstance(after, Group) else ())
            for piece, after in zip(pieces, [*pieces[1:], ""], strict=True)
            if isinstance(piece, str) and piece[0] == "^"
        )
