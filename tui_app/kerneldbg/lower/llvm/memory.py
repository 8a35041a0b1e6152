"""Emits loads and stores: of scalars, of neighbouring lanes, and of lanes that lie apart."""

from collections.abc import Callable, Mapping

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import Linear, row_major
from kerneldbg.ir.nodes import Const, Lanes, Node, Read, index
from kerneldbg.ir.numbers import BOOL, INDEX, Format, integer
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value, constant, type_name
from kerneldbg.lower.llvm.operations import mangled

# A load whose mask is off reads these instead, which takes no branch.
ZEROS = "@zeros = private unnamed_addr constant [512 x i8] zeroinitializer"


def _stored(element: Format) -> Format:
    """Each value has a byte to itself, whereas LLVM would pack a vector of them."""
    return integer(8) if element.bits < 8 else element


class Memory:
    def __init__(
        self,
        builder: FunctionBuilder,
        buffers: Mapping[str, tuple[Buffer, Value]],
        emit: Callable[[Node, int], Value],
    ) -> None:
        self._builder, self._buffers, self._emit = builder, buffers, emit

    def pointer(self, name: str) -> Value:
        return self._buffers[name][1]

    def copy(self, target: str, source: str) -> None:
        size, volatile = constant(INDEX, self._buffers[target][0].bytes), constant(BOOL, False)
        ends = self.pointer(target), self.pointer(source)
        self._builder.call("void", "llvm.memcpy.p0.p0.i64", *ends, size, volatile)

    def _offset(self, access: Read) -> Linear:
        return row_major(access.indexes, self._buffers[access.tensor][0].shape)

    def _address(self, access: Read, offset: Linear) -> Value:
        """The constant comes last, so that the reads of an unrolled tile share one base."""
        _, address = self._buffers[access.tensor]
        element = type_name(_stored(access.type))
        for part in (offset.varying, index(offset.constant) if offset.constant else None):
            if part:
                pointers = f"<{part.lanes} x ptr>" if part.lanes > 1 else address.type
                address = self._builder.pure(
                    pointers, f"getelementptr {element}, {address}, {self._emit(part, 1)}"
                )
        return address

    def _lane_addresses(self, access: Read) -> list[Value]:
        """One for each lane if they are evenly spaced and unmasked, which beats a gather."""
        if access.width == access.lanes:
            return []
        offset = self._offset(access)
        lanes = Lanes(INDEX, access.lanes)
        first = Linear({a: s for a, s in offset.strides.items() if a != lanes}, offset.constant)
        if access.mask or lanes not in offset.strides or first.node().lanes > 1:
            return []
        return [
            self._address(access, first + Linear({}, offset.strides[lanes] * n))
            for n in range(access.lanes)
        ]

    def load(self, read: Read) -> Value:
        value = self._load(read, _stored(read.type))
        if read.type == _stored(read.type):
            return value
        own = type_name(read.type, read.lanes)
        return self._builder.pure(own, f"trunc {value} to {own}")

    def _load(self, read: Read, element: Format) -> Value:
        builder = self._builder
        hint = read.tensor.lower()
        type_ = type_name(element, read.lanes)
        if addresses := self._lane_addresses(read):
            vector, scalar = Value(type_, "poison"), type_name(element)
            for lane, address in enumerate(addresses):
                value = builder.make(
                    scalar, f"load {scalar}, {address}, align {element.size}", hint
                )
                vector = builder.make(type_, f"insertelement {vector}, {value}, i64 {lane}")
            return vector
        address = self._address(read, self._offset(read))
        if address.type == "ptr" and read.width < read.lanes:
            # Only the mask differs from lane to lane.
            pointers = f"<{read.lanes} x ptr>"
            address = builder.pure(
                pointers, f"getelementptr i8, {address}, {constant(INDEX, 0, read.lanes)}"
            )
        if address.type != "ptr" or (read.mask and read.mask.lanes > 1):
            name, mask = self._masked(read, address, "load", "gather")
            return builder.call(
                type_, name, address, mask, constant(element, 0, read.lanes), pure=False
            )
        if read.mask:
            builder.module.declarations[ZEROS] = None
            address = builder.pure(
                "ptr", f"select {self._emit(read.mask, 1)}, {address}, ptr @zeros"
            )
        return builder.make(type_, f"load {type_}, {address}, align {element.size}", hint)

    def store(self, target: Read, node: Node) -> None:
        builder = self._builder
        value = self._emit(node, target.lanes)
        element = _stored(target.type)
        if target.type != element:
            byte = type_name(element, target.lanes)
            widen = "sext" if target.type.kind == "signed" else "zext"
            value = builder.pure(byte, f"{widen} {value} to {byte}")
        if addresses := self._lane_addresses(target):
            for lane, address in enumerate(addresses):
                scalar = builder.pure(type_name(element), f"extractelement {value}, i64 {lane}")
                builder.do(f"store {scalar}, {address}, align {element.size}")
            return
        address = self._address(target, self._offset(target))
        if address.type == "ptr" and not target.mask:
            builder.do(f"store {value}, {address}, align {element.size}")
        else:
            name, mask = self._masked(target, address, "store", "scatter")
            builder.call("void", name, value, address, mask)

    def _masked(self, access: Read, address: Value, together: str, apart: str) -> tuple[str, Value]:
        """The intrinsic, for lanes that lie `together` or `apart`, and its mask."""
        data = mangled(_stored(access.type), access.lanes)
        mask = self._emit(access.mask or Const(BOOL, True), access.lanes)
        if address.type == "ptr":
            return f"llvm.masked.{together}.{data}.p0", mask
        return f"llvm.masked.{apart}.{data}.v{access.lanes}p0", mask
