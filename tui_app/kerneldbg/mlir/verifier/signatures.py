"""What an op's text states of its operands and results, as against what the parser infers."""

import re
from collections.abc import Iterator, Sequence

from kerneldbg.mlir.attributes import Attribute, FunctionType, attribute
from kerneldbg.mlir.operation import DYNAMIC, Block, Operation
from kerneldbg.mlir.tokens import prefixed
from kerneldbg.mlir.types import Type
from kerneldbg.phrases import counted

_FLOATS, _INTEGERS = re.compile(r"[bt]?f\d\w*"), re.compile(r"i\d+|index")
# Ops whose operands and result have one type: how many they take, and of what elements.
_UNIFORM = {
    f"{dialect}.{name}": (count, elements)
    for dialect, count, elements, names in [
        ("arith", 1, _FLOATS, "negf"),
        ("arith", 2, _FLOATS, "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"),
        ("arith", 2, _INTEGERS, "addi subi muli divsi divui remsi remui andi ori xori shli shrsi"),
        ("arith", 2, _INTEGERS, "shrui maxsi maxui minsi minui ceildivsi ceildivui floordivsi"),
        ("math", 1, _FLOATS, "absf exp exp2 log log2 sqrt rsqrt sin cos tanh erf floor ceil round"),
        ("math", 2, _FLOATS, "powf atan2 copysign"),
        ("math", 3, _FLOATS, "fma"),
    ]
    for name in names.split()
}
_CONVERSIONS = re.compile(r"arith\.(?:ext|trunc|[su]itofp|fpto|bitcast|index_cast)\w*")
# The operand that is the container, for ops that name one of its elements.
_ACCESSES = {"memref.load": 0, "memref.store": 1, "affine.load": 0, "affine.store": 1,
             "tensor.extract": 0, "tensor.insert": 1}  # fmt: skip
# After a space, the brackets of a type are a token of their own, and the parser loses them.
_SPACED = {"tensor", "vector", "memref"}
# More ops whose last type is that of their result.
_TYPED_LAST = ("arith.constant", "arith.select", "tensor.empty", "memref.alloc", "memref.alloca",
               "vector.load", "vector.broadcast", "vector.transfer_read")  # fmt: skip
_ENDS = ("func.return", "scf.yield", "linalg.yield", "affine.yield", "tensor.yield", "llvm.return")


def faults(op: Operation) -> Iterator[str]:
    if op.generic and len(op.operands) != len(op.operand_types) and op.result_types:
        yield f"it has {counted(len(op.operands), 'operand')} and types for {len(op.operand_types)}"
    if not op.generic and len(op.types) < (wanted := _types_wanted(op)):
        yield f"expected {counted(wanted, 'type')} after a colon"
    if op.name == "scf.for" and len(op.operands) < 3:
        yield "it needs a start, a stop and a step"
    if op.name in _UNIFORM and op.result_types:
        (count, elements), declared = _UNIFORM[op.name], op.result_types[0]
        element = (declared.element or declared).text
        if len(op.operands) != count:
            yield f"it takes {count} operands, not {len(op.operands)}"
        if element[0].isalpha() and not elements.fullmatch(element) and element not in _SPACED:
            yield f"it does not work on {declared}"
    if op.name in _ACCESSES and op.types and op.types[0].element:
        for indexes in op.groups("[")[:1]:
            if len(indexes.items) != len(op.types[0].shape):
                yield f"it has {len(indexes.items)} indexes for {op.types[0]}"


def _types_wanted(op: Operation) -> int:
    if not _SPACED.isdisjoint(map(str, op.pieces)):
        return 0
    if op.name in _ENDS:
        return len(op.operands)
    return (
        2 if _CONVERSIONS.fullmatch(op.name) else int(op.name in _UNIFORM or op.name in _ACCESSES)
    )


def operand_types(op: Operation) -> list[tuple[str, Type]]:
    if op.generic:
        return list(zip(op.operands, op.operand_types, strict=False))
    if op.name in _UNIFORM or op.name in ("arith.cmpi", "arith.cmpf"):
        return [(name, each) for name in op.operands for each in op.types[:1]]
    if op.name in _ENDS or _CONVERSIONS.fullmatch(op.name):
        return list(zip(op.operands, op.types, strict=False))
    if op.name == "vector.store":
        return list(zip(op.operands, op.types[::-1], strict=False))
    if op.name in _ACCESSES:
        return list(zip(op.operands[_ACCESSES[op.name] :], op.types[:1], strict=False))
    listed = {name for word in ("ins", "outs") for name in prefixed([op.clause(word) or "()"])}
    return [pair for pair in zip(op.operands, op.operand_types, strict=True) if pair[0] in listed]


def result_types(op: Operation) -> Sequence[Type]:
    simple = op.name in _UNIFORM or op.name in _ACCESSES or _CONVERSIONS.fullmatch(op.name)
    return (
        op.result_types
        if op.generic or op.name in _TYPED_LAST or simple or op.clause("outs")
        else ()
    )


def clash(one: Type, other: Type) -> bool:
    """Layouts and dialects' types have many spellings, so only sizes and numbers are compared."""
    if not all((each.element or each).text.isalnum() for each in (one, other)):
        return False
    if {one.text, other.text} & _SPACED:
        return False
    return (one.kind, one.shape, one.element) != (other.kind, other.shape, other.element)


def steps(op: Operation) -> Sequence[Attribute]:
    """Those of a loop, each a number or the name of a value."""
    if op.name == "scf.for":
        return op.operands[2:3]
    if op.name not in ("affine.for", "affine.parallel", "scf.parallel", "scf.forall"):
        return ()
    if not op.generic:
        if listed := op.clause("step"):
            return prefixed([listed]) + [attribute(each, {}) for each in listed.items]
        pairs = zip(op.pieces, op.pieces[1:], strict=False)
        return [attribute([piece], {}) for word, piece in pairs if word == "step"]
    if op.name == "scf.parallel" and op.body:
        rank = len(op.body.arguments)
        return op.operands[2 * rank : 3 * rank]
    written = op.attributes.get("steps") or op.attributes.get("staticStep")
    every = written if isinstance(written, list) else [op.attributes.get("step")]
    return [each for each in every if each != DYNAMIC]


def is_signed_loop(op: Operation) -> bool:
    return "unsigned" not in op.pieces and "unsignedCmp" not in op.attributes


def misplaced_ends(op: Operation, block: Block) -> Iterator[tuple[int, str]]:
    """A return or a yield is the last op of its block, and a return fits its function."""
    for each in block.operations[:-1]:
        if each.name in _ENDS:
            yield each.line, f"{each.name}: it is not the last op of its block"
    declared = op.attributes.get("function_type")
    if not (op.name == "func.func" and block.operations and isinstance(declared, FunctionType)):
        return
    last = block.operations[-1]
    if last.name == "func.return":
        given = last.operand_types if last.generic else last.types
        if len(given) != len(declared.results) or any(map(clash, given, declared.results)):
            wanted = ", ".join(map(str, declared.results)) or "nothing"
            yield last.line, f"func.return: @{op.symbol} must return {wanted}"
    elif last.results:
        yield last.line, f"the body of @{op.symbol} does not end with a return"
