"""Emits values, loads and stores."""

from collections.abc import Mapping

from kerneldbg.ir import indexes
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.nodes import Const, Node, Op, Read, Var
from kerneldbg.ir.numbers import BOOL, INDEX, integer
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value, constant, type_name
from kerneldbg.lower.llvm.operations import Operations, mangled

ZEROS = "@zeros = private unnamed_addr constant i64 0"


class Values:
    def __init__(
        self, builder: FunctionBuilder, buffers: Mapping[str, tuple[Buffer, Value]]
    ) -> None:
        self._builder, self._buffers = builder, buffers
        self.variables: dict[str, Value] = {}
        self.ranges: indexes.Ranges = {}

    def emit(self, node: Node, lanes: int = 1) -> Value:
        """`node`, with a scalar repeated if `lanes` asks for a vector."""
        if isinstance(node, Const):
            return constant(node.type, node.value, lanes)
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
                return self._load(node)
        assert isinstance(node, Op), node
        args = [self.emit(arg, node.lanes) for arg in node.args]
        divides = node.type == INDEX and node.name in ("floordiv", "mod")
        never_negative = divides and indexes.interval(node.args[0], self.ranges)[0] >= 0
        return Operations(self._builder, node.args[-1].type, node.lanes).emit(
            node, args, never_negative
        )

    def _address(self, access: Read) -> Value:
        buffer, pointer = self._buffers[access.tensor]
        offset = self.emit(indexes.flatten(access.indexes, buffer.shape))
        element = type_name(integer(8 * buffer.type.size) if buffer.type == BOOL else buffer.type)
        pointers = "ptr" if offset.type == "i64" else f"<{access.lanes} x ptr>"
        return self._builder.pure(pointers, f"getelementptr {element}, {pointer}, {offset}")

    def _load(self, read: Read) -> Value:
        builder, address = self._builder, self._address(read)
        stored = integer(8) if read.type == BOOL else read.type
        type_ = type_name(stored, read.lanes)
        if read.lanes == 1 and read.mask:
            builder.module.declarations[ZEROS] = None
            address = builder.pure("ptr", f"select {self.emit(read.mask)}, {address}, ptr @zeros")
        if read.lanes == 1 or (address.type == "ptr" and not read.mask):
            value = builder.make(
                type_, f"load {type_}, {address}, align {stored.size}", read.tensor.lower()
            )
        else:
            mask = self.emit(read.mask or Const(BOOL, True), read.lanes)
            name = self._masked("load", "gather", read, address)
            value = builder.call(
                type_, name, address, mask, constant(stored, 0, read.lanes), pure=False
            )
        if read.type == BOOL:
            return builder.pure(
                type_name(BOOL, read.lanes), f"trunc {value} to {type_name(BOOL, read.lanes)}"
            )
        return value

    def store(self, target: Read, node: Node) -> None:
        builder, value = self._builder, self.emit(node, target.lanes)
        address = self._address(target)
        if target.type == BOOL:
            byte = type_name(integer(8), target.lanes)
            value = builder.pure(byte, f"zext {value} to {byte}")
        if address.type == "ptr" and not target.mask:
            builder.do(f"store {value}, {address}, align {target.type.size}")
        else:
            mask = self.emit(target.mask or Const(BOOL, True), target.lanes)
            builder.call(
                "void", self._masked("store", "scatter", target, address), value, address, mask
            )

    @staticmethod
    def _masked(contiguous: str, scattered: str, access: Read, address: Value) -> str:
        data = mangled(integer(8) if access.type == BOOL else access.type, access.lanes)
        if address.type == "ptr":
            return f"llvm.masked.{contiguous}.{data}.p0"
        return f"llvm.masked.{scattered}.{data}.v{access.lanes}p0"
