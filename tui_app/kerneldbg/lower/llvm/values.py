"""Emits a value, by way of `memory` for its reads and `operations` for its arithmetic."""

from collections.abc import Mapping

from kerneldbg.ir import indexes
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.nodes import Const, Lanes, LaneSum, Node, Op, Read, Var
from kerneldbg.ir.numbers import INDEX
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value, constant, type_name
from kerneldbg.lower.llvm.memory import Memory
from kerneldbg.lower.llvm.operations import Operations, mangled


class Values:
    def __init__(
        self, builder: FunctionBuilder, buffers: Mapping[str, tuple[Buffer, Value]]
    ) -> None:
        self._builder, self._buffers = builder, buffers
        self.variables: dict[str, Value] = {}
        self.ranges: indexes.Ranges = {}
        # Whether an index variable may hold any number, and not only a position in a loop.
        self.holds_data = False

    @property
    def memory(self) -> Memory:
        """Kept in a field, it would make a cycle that holds all the code until a collection."""
        return Memory(self._builder, self._buffers, self.emit)

    def emit(self, node: Node, lanes: int = 1) -> Value:
        """`node`, with a scalar repeated if `lanes` asks for a vector."""
        if isinstance(node, Const):
            return constant(node.type, node.value, lanes)
        if lanes == 1 and not node.origin:
            return self._emit(node)
        with self._builder.at(node.origin):
            value = self._emit(node)
            if node.lanes >= lanes:
                return value
            vector = type_name(node.type, lanes)
            first = self._builder.pure(vector, f"insertelement {vector} poison, {value}, i64 0")
            return self._builder.pure(
                vector, f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
            )

    def _emit(self, node: Node) -> Value:
        match node:
            case Var():
                return self.variables[node.name]
            case Read():
                return self.memory.load(node)
            case Lanes():
                numbers = ", ".join(f"i64 {lane}" for lane in range(node.lanes))
                return Value(type_name(INDEX, node.lanes), f"<{numbers}>")
            case LaneSum():
                return self._lane_sum(node)
        assert isinstance(node, Op), node
        args = [self.emit(arg, node.lanes) for arg in node.args]
        divides = node.type == INDEX and node.name in ("floordiv", "mod")
        never_negative = divides and indexes.interval(node.args[0], self.ranges)[0] >= 0
        wraps = node.type != INDEX or self.holds_data
        return Operations(self._builder, node.args[-1].type, node.lanes).emit(
            node, args, never_negative, wraps
        )

    def _lane_sum(self, node: LaneSum) -> Value:
        vector, element = self.emit(node.vector), node.type
        suffix, scalar = mangled(element, node.vector.lanes), type_name(element)
        name = node.combine
        if name != "add":
            sign = "s" if element.kind == "signed" else "u"
            name = f"f{name}imum" if element.is_float else sign + name
        if name != "add" or not element.is_float:
            return self._builder.call(scalar, f"llvm.vector.reduce.{name}.{suffix}", vector)
        start = constant(element, -0.0)
        return self._builder.call(
            scalar, f"llvm.vector.reduce.fadd.{suffix}", start, vector, flags="reassoc "
        )
