"""The region of an op that runs it for each element, as scalar formulas."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.indexes import Ranges, ranges_of
from kerneldbg.ir.nodes import Axis, Const, Node, Read, index, nearest, op
from kerneldbg.mlir.operation import Block, Operation, spellings
from kerneldbg.ops.views import measure
from kerneldbg.translate import scalars
from kerneldbg.translate.graph.reader import TERMINATORS, Reader

AFFINE = ("affine.apply", "affine.min", "affine.max")


def literal(operation: Operation) -> Const:
    """Of a scalar `arith.constant`."""
    element, value = scalars.format_of(operation.result_types[0]), operation.attributes["value"]
    if not isinstance(value, int | float):
        raise NotRunnableError("its value is not written in it")
    return nearest(element, value)


def formulas(operation: Operation, args: Sequence[Node], ranges: Ranges) -> list[Node]:
    """One element of each result of an elementwise or an affine op."""
    if operation.name not in AFFINE:
        return scalars.apply(operation, args, ranges)
    first, *others = operation.attributes["map"](args)
    for other in others:
        first = op(operation.name.removeprefix("affine."), first, other)
    return [first]


class Body:
    """The outer values that it uses join `operands`, and `#n` is the name of operand n."""

    def __init__(self, reader: Reader, loops: Sequence[Axis], operands: Sequence[Value]) -> None:
        self._reader, self._loops = reader, loops
        self.operands = list(operands)

    def of(self, operation: Operation, args: Sequence[Node]) -> list[Node]:
        """The region may leave out the last of `args`."""
        (block,) = operation.regions[0]
        return self._run(block, args[: len(block.arguments)])

    def _run(self, block: Block, args: Sequence[Node]) -> list[Node]:
        local = dict(zip(block.arguments, args, strict=True))
        for operation in block.operations:
            self._reader.enter(operation)
            results = self._apply(operation, local)
            if operation.name.endswith(TERMINATORS):
                self._reader.active.pop()
                return results
            for name, node in zip(operation.results, results, strict=True):
                measure(node)
                source = operation.location or self._reader.builder.location
                self._reader.builder.scalar_ops[operation.line] = name, operation.name, source
                local[name] = node if node.origin else replace(node, origin=operation.line)
            for node, declared in zip(results, operation.result_types, strict=False):
                if declared.format not in (None, node.type):
                    raise InvalidError(f"it gives {node.type}, not {declared}")
            self._reader.active.pop()
        raise InvalidError("its body does not end with a return or a yield")

    def _apply(self, operation: Operation, local: Mapping[str, Node]) -> list[Node]:
        name, reader = operation.name, self._reader
        if any(each.element for each in operation.result_types):
            raise NotRunnableError("it makes a tensor inside the body of another op")
        on_tensor = name in ("tensor.extract", "tensor.dim")
        args = [self._scalar(each, local) for each in operation.operands[on_tensor:]]
        if name.endswith(TERMINATORS):
            return args
        if name in scalars.OPS or name in AFFINE:
            return formulas(operation, args, ranges_of(self._loops))
        match name, args:
            case "arith.constant", _:
                return [literal(operation)]
            case "linalg.index", _:
                return [self._loops[int(operation.attributes.get("dim", operation.pieces[0]))].var]
            case "tensor.extract", _:
                return [self.element(reader.value(operation.operands[0]), args)]
            case "tensor.dim", [Const(value=axis)]:
                return [index(reader.value(operation.operands[0]).shape[int(axis)])]
            case "func.call" | "util.call", _:
                return self._run(reader.callee(operation.callee), args)
        raise NotRunnableError("not an op that we can run")

    def _scalar(self, name: str, local: Mapping[str, Node]) -> Node:
        if found := next((local[each] for each in spellings(name) if each in local), None):
            return found
        return self.element(self._reader.value(name), ())

    def element(self, table: Value, at: Sequence[Node]) -> Node:
        if len(at) != table.rank:
            raise InvalidError(f"it needs {table.rank} indexes")
        if number := self._reader.number(table):
            return number
        if table not in self.operands:
            self.operands.append(table)
        return Read(table.type, f"#{self.operands.index(table)}", tuple(at))
