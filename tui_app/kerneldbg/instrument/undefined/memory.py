"""Shadows follow values into memory and out again, and each pointer knows its object."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.instrument.undefined.causes import (
    NEVER_WRITTEN,
    OUTSIDE,
    SHADOW,
    UNWRITTEN,
    UNWRITTEN_BYTE,
    Degree,
)
from kerneldbg.instrument.undefined.hazards import splat
from kerneldbg.instrument.undefined.shadows import DEFINED, Path, Shadows
from kerneldbg.instrument.undefined.variables import Variables
from kerneldbg.llvm.literals import number
from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.types import I64, PTR, IntegerType, StructType, Type
from kerneldbg.llvm.values import ZERO, Expression, Global, Operand, Value
from kerneldbg.translate import memory

# The runtime's buffers hold this many.
WIDEST_ACCESS = 1 << 16
UNKNOWN = Operand(PTR, Global("watch.unknown"))
BLANK = Operand(SHADOW, number(SHADOW, UNWRITTEN))
_PLACES = StructType((PTR, PTR))


def size_of(type_: Type | None) -> str:
    """As an operand."""
    return f"i64 {memory.size_of(str(type_))}"


class Memory:
    def __init__(self, shadows: Shadows, variables: Variables) -> None:
        self._shadows, self._variables = shadows, variables
        # To run on entry to the function.
        self.prologue: list[Instruction] = []
        # The runtime's record of the object that each pointer was derived from.
        self.objects: dict[Value, Operand] = {}
        # Where each variable keeps its shadow, and the object of a pointer.
        self._cells: dict[Value, tuple[Operand, Operand]] = {}

    def object_of(self, pointer: Operand) -> Operand:
        value = pointer.value
        if isinstance(value, Expression) and value.opcode in ("getelementptr", "bitcast"):
            return self.object_of(value.operands[0])
        if isinstance(value, Global) and value not in self.objects:
            lines, self._shadows.lines = self._shadows.lines, self.prologue
            self.locate(pointer)
            self._shadows.lines = lines
        return self.objects.get(value, UNKNOWN)

    def locate(self, pointer: Operand) -> None:
        """For a pointer of which we know only the address."""
        self.objects[pointer.value] = self._shadows.emit(PTR, f"call ptr @watch.find({pointer})")

    def alloca(self, instruction: Instruction) -> None:
        shadows, pointer = self._shadows, instruction.operand
        if type_ := self._variables.types.get(pointer.value):
            shadows.do(f"{pointer.value} = alloca {type_}")
            shadows.do(f"store {type_} zeroinitializer, {pointer}")
            cell = shadows.emit(PTR, f"alloca {shadows.type(type_)}")
            home = shadows.emit(PTR, "alloca ptr") if type_ == PTR else UNKNOWN
            if type_ == PTR:
                shadows.do(f"store {UNKNOWN}, {home}")
            self._cells[pointer.value] = cell, home
            self.forget(pointer)
            return
        count = instruction.operands[0] if instruction.operands else Operand(I64, number(I64, 1))
        align = instruction.attributes.get("align")
        alignment = f"i64 {align.arguments[0] if align else 64}"
        self.allocate(pointer, "stack", count, size_of(instruction.source_type), alignment)

    def allocate(
        self,
        pointer: Operand,
        list_: str,
        count: Operand,
        each: str,
        alignment: str,
        zeroed: bool = False,
    ) -> None:
        """Defines `pointer`."""
        state = f"i32 {0 if zeroed else UNWRITTEN_BYTE}"
        arguments = f"ptr @watch.{list_}, {self.count(count)}, {each}, {alignment}, {state}"
        record = self._shadows.emit(PTR, f"call ptr @watch.allocate({arguments})")
        self._shadows.do(f"{pointer.value} = load ptr, {record}")
        self.objects[pointer.value] = record

    def count(self, count: Operand) -> Operand:
        """A size, which must be defined, as an i64."""
        self._shadows.require(self._shadows.of(count))
        cast = "zext" if count.type.bits < 64 else "trunc"
        return count if count.type == I64 else self._shadows.emit(I64, f"{cast} {count} to i64")

    def forget(self, pointer: Operand) -> None:
        """The whole of an alloca becomes unwritten."""
        shadows = self._shadows
        if cells := self._cells.get(pointer.value):
            type_ = shadows.type(self._variables.types[pointer.value])
            shadows.do(f"store {type_} {splat(type_, UNWRITTEN)}, {cells[0]}")
        else:
            shadows.do(f"call void @watch.forget({self.object_of(pointer)})")

    def load(self, instruction: Instruction) -> Operand:
        """Defines its result, and gives the shadow."""
        shadows, result, (pointer,) = self._shadows, instruction.operand, instruction.operands
        unwritten = DEFINED
        if instruction.result not in self._variables.bit_fields:
            unwritten = shadows.cause(NEVER_WRITTEN, Degree.UNDEF)
        if pointer.value in self._cells:
            return self._load_variable(instruction, unwritten)
        value, shadow = Operand(result.type, ZERO), shadows.clean(result.type)
        for path, type_ in shadows.members(result.type):
            lanes, width = _layout(type_)
            place = self._place(pointer, result.type, path)
            extent = f"{place}, i64 {lanes}, i64 {width}, {self._outside('load')}"
            places = shadows.emit(_PLACES, f"call {_PLACES} @watch.read({extent}, {unwritten})")
            source, states = (shadows.member(places, (n,), PTR) for n in range(2))
            own = shadows.type(type_) if lanes == type_.lanes else SHADOW
            part = shadows.fitted(
                shadows.emit(own, f"load {own}, {states}, align 2"), shadows.type(type_)
            )
            shadow = shadows.with_member(shadow, path, part)
            value = shadows.with_member(
                value, path, shadows.emit(type_, f"load {type_}, {source}, align 1")
            )
        shadows.do(f"{result.value} = freeze {value}")
        return shadow

    def _load_variable(self, load: Instruction, unwritten: Operand) -> Operand:
        result, (pointer,) = load.operand, load.operands
        shadows, (cell, home) = self._shadows, self._cells[pointer.value]
        shadows.do(f"{result.value} = load {result.type}, {pointer}")
        if result.type == PTR:
            self.objects[result.value] = shadows.emit(PTR, f"load ptr, {home}")
        type_ = shadows.type(result.type)
        shadow = shadows.emit(type_, f"load {type_}, {cell}")
        if load.result not in self._variables.maybe_unwritten and unwritten != DEFINED:
            return shadow
        blank = shadows.compare("eq", shadow, splat(type_, UNWRITTEN))
        return shadows.choose(blank, shadows.fitted(unwritten, type_), shadow)

    def store(self, value: Operand, shadow: Operand, pointer: Operand) -> None:
        shadows = self._shadows
        if cells := self._cells.get(pointer.value):
            shadows.do(f"store {shadow}, {cells[0]}")
            if value.type == PTR:
                shadows.do(f"store {self.object_of(value)}, {cells[1]}")
            shadows.do(f"store {value}, {pointer}")
            return
        for path, type_ in shadows.members(value.type):
            lanes, width = _layout(type_)
            place = self._place(pointer, value.type, path)
            extent = f"{place}, i64 {lanes * width}, {self._outside('store')}"
            states = shadows.emit(PTR, f"call ptr @watch.write({extent})")
            own = shadows.member(shadow, path, shadows.type(type_))
            shadows.do(f"store {self._bytewise(own, lanes, width)}, {states}, align 2")
        shadows.do(f"store {value}, {pointer}, align 1")

    def mark(self, pointer: Operand, size: Operand | str, shadow: Operand, what: str) -> None:
        """Gives one shadow to `size` bytes."""
        arguments = f"{self._place(pointer)}, {size}, {shadow}, {self._outside(what)}"
        self._shadows.do(f"call void @watch.mark({arguments})")

    def copy(self, target: Operand, source: Operand, size: Operand) -> None:
        places = f"{self._place(target)}, {self._place(source)}, {self.count(size)}"
        unwritten = self._shadows.cause(NEVER_WRITTEN, Degree.UNDEF)
        self._shadows.do(f"call void @watch.copy({places}, {self._outside('copy')}, {unwritten})")

    def scan(self, pointer: Operand, size: Operand, what: str) -> Operand:
        """The worst shadow of `size` bytes."""
        unwritten = self._shadows.cause(NEVER_WRITTEN, Degree.UNDEF)
        extent = f"{self._place(pointer)}, {self.count(size)}, {self._outside(what)}"
        return self._shadows.emit(SHADOW, f"call i16 @watch.scan({extent}, {unwritten})")

    def _place(self, pointer: Operand, whole: Type = PTR, path: Path = ()) -> str:
        """The object and the address of a member of what `pointer` points to."""
        if pointer.type != PTR:
            raise NotRunnableError(f"poison cannot be followed through a {pointer.type}")
        self._shadows.require(self._shadows.of(pointer))
        address = pointer
        if path:
            indices = ", ".join(f"i32 {each}" for each in (0, *path))
            address = self._shadows.emit(PTR, f"getelementptr {whole}, {pointer}, {indices}")
        return f"{self.object_of(pointer)}, {address}"

    def _outside(self, access: str) -> Operand:
        return self._shadows.cause(f"{OUTSIDE} ({access})", Degree.POISON)

    def _bytewise(self, shadow: Operand, lanes: int, width: int) -> Operand:
        """Each lane's shadow, once for each of its bytes."""
        shadows = self._shadows
        if lanes > 1:
            return shadows.shuffled(shadow, (n // width for n in range(lanes * width)))
        if shadow.type.lanes:
            # Its lanes share bytes.
            shadow = DEFINED if shadows.certain else shadows.overall(shadow)
        wide = IntegerType(SHADOW.bits * width)
        if width == 1 or shadow.value == ZERO:
            return Operand(wide, shadow.value)
        if width > 8:
            return shadows.shuffled(shadow, [0] * width)
        ones = sum(1 << SHADOW.bits * n for n in range(width))
        return shadows.emit(wide, f"mul {shadows.emit(wide, f'zext {shadow} to {wide}')}, {ones}")


def _layout(type_: Type) -> tuple[int, int]:
    """How many lanes it has in memory, and the bytes of each. Lanes that share bytes are one."""
    bits, lanes = (64 if type_.is_pointer else type_.bits), type_.lanes or 1
    if not 0 < bits * lanes <= 8 * WIDEST_ACCESS:
        raise NotRunnableError(f"poison cannot be followed through a {type_} in memory")
    return (1, -(-bits * lanes // 8)) if bits % 8 else (lanes, bits // 8)
