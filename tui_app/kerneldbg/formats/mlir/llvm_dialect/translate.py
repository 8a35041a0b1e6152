"""A well-typed function of the LLVM dialect, as LLVM IR. Block arguments become phis."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.llvm_dialect import constants, table
from kerneldbg.formats.mlir.llvm_dialect.model import Function, Instruction
from kerneldbg.formats.mlir.llvm_dialect.types import VOID
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Var, cast
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.lower.expand_conversions import expanded
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder, Value, symbol, type_name
from kerneldbg.lower.llvm.statements import Statements
from kerneldbg.lower.llvm.values import Values

# The ops whose operands follow their name, each with its type, and nothing more.
_PLAIN = ("fneg", "freeze", "select", "extractelement", "insertelement", "unreachable")


class Linker(Protocol):
    """Supplies the symbols that a function uses."""

    def call(self, builder: FunctionBuilder, op: Instruction, args: list[Value]) -> Value | None:
        """Emits the call, unless it is one of the C library."""

    def address(self, name: str) -> Value: ...


def translate(
    function: Function,
    module: ModuleBuilder,
    narrow: Mapping[Instruction, Format] | None = None,
    linker: Linker | None = None,
) -> str:
    """Adds `function` to `module`, and returns its symbol.

    `narrow` gives the format that the integer side of an `fpext` or an `fptrunc` holds. Those
    conversions are expanded into integer operations. With a `linker` the function is a stage of its
    own: its lines are its origins, and it runs on buffers of any alignment.
    """
    builder = FunctionBuilder(module, f"mlir_{symbol(function.name)}")
    _Translation(function, builder, narrow or {}, linker).emit()
    return builder.name


class _Translation:
    def __init__(
        self,
        function: Function,
        builder: FunctionBuilder,
        narrow: Mapping[Instruction, Format],
        linker: Linker | None,
    ) -> None:
        self._linker = linker
        self._function, self._builder, self._narrow = function, builder, narrow
        self._labels = {each.label: builder.label(each.label[1:]) for each in function.ordered}
        self._values = {
            name: builder.fresh(type_.llvm, name[1:])
            for block in function.ordered
            for name, type_ in block.arguments.items()
        }
        # Block -> the predecessors, each with the values that it passes.
        self._incoming: defaultdict[str, list[tuple[str, list[Value]]]] = defaultdict(list)

    def emit(self) -> None:
        builder, (entry, *rest) = self._builder, self._function.ordered
        heads = {}
        for block in (entry, *rest):
            if block is not entry:
                builder.enter(self._labels[block.label])
            heads[block.label] = len(builder.lines)
            with builder.branch():
                for op in block.instructions:
                    self._located(op)
        for block in reversed(rest):
            builder.lines[heads[block.label] : heads[block.label]] = [
                builder.located(self._phi(self._values[name], block.label, number))
                for number, name in enumerate(block.arguments)
            ]
        parameters = [str(self._values[name]) for name in entry.arguments]
        builder.finish(parameters, self._function.result.llvm)

    def _phi(self, value: Value, label: str, number: int) -> str:
        arms = (f"[ {passed[number].name}, %{block} ]" for block, passed in self._incoming[label])
        return f"{value.name} = phi {value.type} {', '.join(arms)}"

    def _located(self, op: Instruction) -> None:
        if self._linker:
            self._builder.origin = op.line
            op = replace(op, alignment=1) if op.name in ("load", "store") else op
        try:
            self._instruction(op)
        except NotRunnableError as error:
            raise NotRunnableError(f"line {op.line}: {error}") from None
        except (LookupError, ValueError):
            raise NotRunnableError(f"line {op.line}: llvm.{op.name} is malformed") from None

    def _instruction(self, op: Instruction) -> None:
        if op.name.startswith(table.HINTS):
            return
        args, type_ = [self._values[name] for name in op.operands], op.type.llvm
        if op.name in table.CONSTANTS:
            self._values[op.result] = Value(type_, table.CONSTANTS[op.name])
        elif op.name == "mlir.constant":
            self._values[op.result] = Value(type_, constants.spell(op.values, op.type))
        elif op.name == "mlir.addressof" and self._linker:
            self._values[op.result] = self._linker.address(op.word)
        elif op in self._narrow:
            self._values[op.result] = self._expansion(op, args[0])
        elif op.name in ("br", "cond_br"):
            self._branch(op, args)
        elif op.name in table.OVERLOADS or op.name == "call":
            self._values[op.result] = self._call(op, args)
        elif op.type == VOID:
            self._builder.do(_text(op, args))
        else:
            self._values[op.result] = self._builder.make(type_, _text(op, args), op.result[1:])

    def _branch(self, op: Instruction, args: list[Value]) -> None:
        builder = self._builder
        # A phi tells predecessors apart, so two edges to one block each need a block of their own.
        doubled = len({edge.block for edge in op.edges}) < len(op.edges)
        labels = [builder.label("edge") if doubled else self._labels[e.block] for e in op.edges]
        builder.do(f"br {', '.join([*map(str, args), *(f'label %{each}' for each in labels)])}")
        for edge, label in zip(op.edges, labels, strict=True):
            if doubled:
                builder.enter(label)
                builder.do(f"br label %{self._labels[edge.block]}")
            passed = [self._values[name] for name in edge.arguments]
            self._incoming[edge.block].append((builder.block, passed))

    def _call(self, op: Instruction, args: list[Value]) -> Value:
        if op.name == "call":
            if self._linker and (result := self._linker.call(self._builder, op, args)):
                return result
            if op.word not in table.EXTERNALS:
                raise NotRunnableError(
                    f"it calls {op.word or 'through a pointer'}, "
                    "and only maths, memory and print routines may be called"
                )
            return self._builder.call(op.type.llvm, op.word, *args, pure=False)
        types = [self._function.types[name] for name in op.operands]
        suffixes = ((op.type if n is None else types[n]).mangled for n in table.OVERLOADS[op.name])
        name = ".".join(["llvm", op.name.removeprefix("intr."), *suffixes])
        flag = [Value("i1", "false")] * (op.name in table.FLAGGED)
        return self._builder.call(op.type.llvm, name, *args, *flag, pure=False)

    def _expansion(self, op: Instruction, operand: Value) -> Value:
        builder, lanes = self._builder, op.type.lanes
        source, target = (
            FORMATS[each.scalar.mlir] if each.scalar.kind == "float" else self._narrow[op]
            for each in (self._function.types[op.operands[0]], op.type)
        )
        names, values = Names(), Values(builder, {})
        variable = Var(source, names.fresh("code"), lanes)
        values.variables[variable.name] = self._as(operand, type_name(source, lanes))
        block, result = expanded(cast(variable, target), names)
        Statements(builder, values).emit(block)
        return self._as(values.emit(result, lanes), op.type.llvm)

    def _as(self, value: Value, type_: str) -> Value:
        """Our own code has no vectors of one lane, and keeps a half as its bits."""
        same = value.type == type_
        return value if same else self._builder.make(type_, f"bitcast {value} to {type_}")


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
            rest = args[:0:-1]
            indexes = (str(rest.pop()) if n is None else f"i32 {n}" for n in op.numbers)
            return f"getelementptr {op.element.llvm}, {args[0]}, {', '.join(indexes)}"
        case "load":
            return f"load {op.type.llvm}, {listed}{aligned}"
        case "store":
            return f"store {listed}{aligned}"
        case "alloca":
            return f"alloca {op.element.llvm}, {listed}{aligned}"
        case "return":
            return f"ret {listed or 'void'}"
        case "inline_asm":
            raise NotRunnableError("llvm.inline_asm: inline assembly from a file is never run")
    raise NotRunnableError(f"kerneldbg does not translate llvm.{name}")
