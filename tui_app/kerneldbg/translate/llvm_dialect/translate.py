"""A well-typed function of the LLVM dialect, as LLVM IR. Block arguments become phis."""

from collections import defaultdict
from collections.abc import Mapping

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import cast
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder, Value, symbol
from kerneldbg.mlir.operation import MALFORMED
from kerneldbg.translate.llvm_dialect import instructions, table
from kerneldbg.translate.llvm_dialect.instructions import Linker
from kerneldbg.translate.llvm_dialect.model import Function, Instruction


def translate(
    function: Function,
    module: ModuleBuilder,
    narrow: Mapping[Instruction, Format] | None = None,
    linker: Linker | None = None,
) -> str:
    """Adds `function` to `module`, and returns its symbol.

    `narrow` gives the format that the integer side of an `fpext` or an `fptrunc` holds. Those
    conversions are expanded into integer operations. With a `linker` the function is a stage of its
    own, whose lines are its origins.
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
        builder = self._builder
        entry, *rest = self._function.ordered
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
        try:
            self._instruction(op)
        except NotRunnableError as error:
            raise NotRunnableError(f"line {op.line}: {error}") from None
        except MALFORMED:
            raise NotRunnableError(f"line {op.line}: llvm.{op.name} is malformed") from None

    def _instruction(self, op: Instruction) -> None:
        if op.name.startswith(table.HINTS):
            return
        args = [self._values[name] for name in op.operands]
        if op.name in table.BRANCHES:
            self._branch(op, args)
        elif op in self._narrow:
            self._values[op.result] = self._expansion(op, args[0])
        else:
            types = [self._function.types[name] for name in op.operands]
            self._values[op.result] = instructions.emit(
                self._builder, op, args, types, self._linker
            )

    def _branch(self, op: Instruction, args: list[Value]) -> None:
        builder = self._builder
        # A phi tells predecessors apart, so two edges to one block each need a block of their own.
        doubled = len({edge.block for edge in op.edges}) < len(op.edges)
        labels = [builder.label("edge") if doubled else self._labels[e.block] for e in op.edges]
        targets = [f"label %{each}" for each in labels]
        if op.name == "switch":
            cases = zip(op.numbers, targets[1:], strict=True)
            listed = " ".join(f"{args[0].type} {number}, {target}" for number, target in cases)
            builder.do(f"switch {args[0]}, {targets[0]} [{listed}]")
        else:
            builder.do(f"br {', '.join([*map(str, args), *targets])}")
        for edge, label in zip(op.edges, labels, strict=True):
            if doubled:
                builder.enter(label)
                builder.do(f"br label %{self._labels[edge.block]}")
            passed = [self._values[name] for name in edge.arguments]
            self._incoming[edge.block].append((builder.block, passed))

    def _expansion(self, op: Instruction, operand: Value) -> Value:
        source, target = (
            FORMATS[each.scalar.mlir] if each.scalar.kind == "float" else self._narrow[op]
            for each in (self._function.types[op.operands[0]], op.type)
        )
        args = [(operand, source)]
        return instructions.computed(self._builder, lambda code: cast(code, target), args, op.type)
