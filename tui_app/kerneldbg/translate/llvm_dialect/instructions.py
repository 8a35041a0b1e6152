"""One op of the LLVM dialect, other than a branch, as LLVM IR."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Var
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.lower.expand_conversions import expanded
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value, type_name
from kerneldbg.lower.llvm.statements import Statements
from kerneldbg.lower.llvm.values import Values
from kerneldbg.ops.functions import Formula
from kerneldbg.translate import scalars
from kerneldbg.translate.llvm_dialect import constants, table
from kerneldbg.translate.llvm_dialect.model import Instruction
from kerneldbg.translate.llvm_dialect.types import VOID, Type

# The ops whose operands follow their name, each with its type, and nothing more.
_PLAIN = ("fneg", "freeze", "select", "extractelement", "insertelement", "unreachable")


class Linker(Protocol):
    """Supplies the symbols that a function uses."""

    def call(self, builder: FunctionBuilder, op: Instruction, args: list[Value]) -> Value | None:
        """Emits the call, unless it is one of the C library."""

    def address(self, name: str) -> Value: ...


def emit(
    builder: FunctionBuilder,
    op: Instruction,
    args: list[Value],
    types: Sequence[Type],
    linker: Linker | None,
) -> Value:
    """With a `linker` the op is part of a stage, which runs on buffers of any alignment."""
    type_ = op.type.llvm
    if op.name in table.CONSTANTS:
        return Value(type_, table.CONSTANTS[op.name])
    if op.name == "mlir.constant":
        return Value(type_, constants.spell(op.values, op.type))
    if linker and (result := _as_before(builder, op, args, types)):
        return result
    if op.name.startswith("intr.vp.reduce."):
        # The lanes that the mask leaves out may be poison, and have no part in the result.
        start, lanes, mask, count = args
        kept = builder.make(lanes.type, f"select {mask}, {lanes}, {lanes.type} zeroinitializer")
        args = [start, kept, mask, count]
    if op.name in table.OVERLOADS:
        suffixes = ((op.type if n is None else types[n]).mangled for n in table.OVERLOADS[op.name])
        name = ".".join(["llvm", op.name.removeprefix("intr."), *suffixes])
        flag = [Value("i1", "false")] if op.name in table.FLAGGED else []
        return builder.call(type_, name, *args, *flag, pure=False)
    if op.name == "call":
        return (linker and linker.call(builder, op, args)) or _library(builder, op, args)
    if linker:
        if op.name == "mlir.addressof":
            return linker.address(op.word)
        op = replace(op, alignment=1) if op.name in ("load", "store") else op
    if op.type != VOID:
        text = _text(op, args)
        if builder.keeps_poison:
            text = text.replace(op.name, " ".join([op.name, *op.promises]), 1)
        return builder.make(type_, text, op.result[1:])
    builder.do(_text(op, args))
    return Value(type_, "")


def computed(
    builder: FunctionBuilder,
    formula: Formula,
    args: Sequence[tuple[Value, Format]],
    result: Type,
) -> Value:
    """Our own code for a formula. It has no vectors of one lane, and keeps a half as its bits."""

    def as_type(value: Value, type_: str) -> Value:
        return value if value.type == type_ else builder.make(type_, f"bitcast {value} to {type_}")

    names = Names()
    values = Values(builder, {})
    lanes = result.lanes
    # The exponent of `powi` is a scalar even beside a vector.
    variables = [Var(e, names.fresh("code"), lanes if v.type[0] == "<" else 1) for v, e in args]
    for variable, (value, element) in zip(variables, args, strict=True):
        values.variables[variable.name] = as_type(value, type_name(element, variable.lanes))
    block, node = expanded(formula(*variables), names)
    Statements(builder, values).emit(block)
    return as_type(values.emit(node, lanes), result.llvm)


def _as_before(
    builder: FunctionBuilder, op: Instruction, args: list[Value], types: Sequence[Type]
) -> Value | None:
    """The code that an op had before it was lowered, where LLVM's own will not do.

    Where any result is right, all stages must pick the same.
    """
    scalar = scalars.OPS.get(table.LOWERED_FROM.get(op.name, ""))
    formats = [FORMATS[each.scalar.mlir] for each in types if each.scalar.mlir in FORMATS]
    if not (args and scalar and len(formats) == len(args)):
        return None
    last = args[-1].name
    is_partial = scalar.domain and not (last.isdigit() and scalar.domain(int(last), formats[-1]))
    if not (_needs_runtime(op, types) or (is_partial and not builder.keeps_poison)):
        return None
    formula = scalar.formula
    if scalar.needs == "predicate":
        formula = partial(formula, op.word)
    elif scalar.needs == "type":
        if not (target := FORMATS.get(op.type.scalar.mlir)):
            return None
        formula = partial(formula, target)
    return computed(builder, formula, [*zip(args, formats, strict=True)], op.type)


def _needs_runtime(op: Instruction, types: Sequence[Type]) -> bool:
    """LLVM calls a library, which we lack, for `powi` and to round to bf16, or from f64 to f16."""
    formats = {each.scalar.mlir for each in (op.type, *types)}
    if op.name == "intr.fma":
        formats.add("f64")
    rounds = formats == {"f16", "f64"} or ("bf16" in formats and op.name != "intr.copysign")
    return rounds or op.name == "intr.powi"


def _library(builder: FunctionBuilder, op: Instruction, args: list[Value]) -> Value:
    if op.word not in table.EXTERNALS:
        raise NotRunnableError(
            f"it calls {op.word or 'through a pointer'}, "
            "and only maths, memory and print routines may be called"
        )
    return builder.call(op.type.llvm, op.word, *args, pure=False)


def _text(op: Instruction, args: list[Value]) -> str:
    name, listed = op.name, ", ".join(map(str, args))
    aligned = f", align {op.alignment}" if op.alignment else ""
    if name in table.BINARY:
        return f"{name} {args[0]}, {args[1].name}"
    if name in table.CASTS or name == "bitcast":
        return f"{name} {args[0]} to {op.type.llvm}"
    if name in table.PREDICATES:
        return f"{name} {op.word} {args[0]}, {args[1].name}"
    if name in _PLAIN:
        return f"{name} {listed}"
    match name:
        case "extractvalue" | "insertvalue":
            return f"{name} {listed}, {', '.join(map(str, op.numbers))}"
        case "shufflevector":
            mask = ", ".join("i32 poison" if n == -1 else f"i32 {n}" for n in op.numbers)
            return f"shufflevector {listed}, <{len(op.numbers)} x i32> <{mask}>"
        case "getelementptr":
            dynamic = args[1:]
            indexes = [str(dynamic.pop(0)) if n is None else f"i32 {n}" for n in op.numbers]
            return f"getelementptr {op.element.llvm}, {args[0]}, {', '.join(indexes)}"
        case "load":
            return f"load {op.type.llvm}, {listed}{aligned}"
        case "store":
            return f"store {listed}{aligned}"
        case "atomicrmw":
            return f"atomicrmw {op.word} {listed} monotonic"
        case "alloca":
            return f"alloca {op.element.llvm}, {listed}{aligned}"
        case "return":
            return f"ret {listed or 'void'}"
        case "inline_asm":
            raise NotRunnableError("llvm.inline_asm: inline assembly from a file is never run")
    raise NotRunnableError(f"kerneldbg does not translate llvm.{name}")
