"""An op that the table cannot express, as a node of compiled code."""

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.mlir.attributes import FunctionType
from kerneldbg.mlir.operation import Block, Operation, captured
from kerneldbg.mlir.types import Type, tensor_of
from kerneldbg.ops import Compiled, Empty
from kerneldbg.translate.graph.reader import Reader, Results, static_type
from kerneldbg.translate.running.function import interface_of, module_for
from kerneldbg.translate.running.scope import Scope


def has_compiled(graph: Graph) -> bool:
    return any(isinstance(node.operator, Compiled) for node in graph.pruned().nodes)


class Tolerant(Reader):
    """Translates such an op by the op-by-op route, if it only makes tensors from tensors."""

    def apply(self, operation: Operation, operands: list[Value]) -> Results:
        depth = len(self.active)
        try:
            return super().apply(operation, operands)
        except NotRunnableError as reason:
            # A loop is compiled whole, and not a piece for each turn.
            is_nested = any(each.regions for each in self.active[: depth - 1])
            if is_nested or not any(each.kind == "tensor" for each in operation.result_types):
                raise
            try:
                results = self._compiled(operation)
            except (NotRunnableError, InvalidError):
                raise reason from None
            del self.active[depth:]
            return results

    def _compiled(self, operation: Operation) -> list[Value]:
        """Numbers go into the code, where sizes need them, and so does what is undefined."""
        block, passed, line = Block(), [], operation.line
        for name in captured(operation):
            value = self.value(name)
            declared, node = self._declared(name, value), self.builder.producer(value)
            made = Operation("tensor.empty", [name], line, result_types=[declared])
            if (number := self.number(value)) and not declared.element:
                made.name, made.attributes["value"] = "arith.constant", number.value
            elif not (node and isinstance(node.operator, Empty)):
                block.arguments[name] = declared
                passed.append(value)
                continue
            block.operations.append(made)
        for each in operation.result_types:
            static_type(each)
        block.operations += [
            operation,
            Operation("func.return", [], line, operands=operation.results),
        ]
        signature = FunctionType([*block.arguments.values()], operation.result_types)
        function = Operation("func.func", [], line, regions=[[block]])
        function.attributes |= {"sym_name": operation.name, "function_type": signature}
        scope = Scope([*self.symbols.values()])
        interface = interface_of(function, scope)
        if not interface or interface.printed or interface.stored or interface.convention:
            raise NotRunnableError("it does more than give its results")
        return self.builder.add_all(Compiled(module_for(function, scope, interface)), *passed)

    def _declared(self, name: str, value: Value) -> Type:
        """A graph does not tell a scalar from a tensor of no axes, but the op that made it does."""
        tensor = tensor_of(value.type, value.shape)
        is_tensor = value.shape or (name in self.types and self.types[name].element)
        return tensor if is_tensor else tensor.element or tensor
