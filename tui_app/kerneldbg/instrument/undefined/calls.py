"""Shadows pass to the module's own functions in globals, and through routines by what they do."""

from collections.abc import Collection

from kerneldbg.errors import NotRunnableError
from kerneldbg.instrument.undefined.causes import Degree
from kerneldbg.instrument.undefined.memory import BLANK, Memory, size_of
from kerneldbg.instrument.undefined.operations import Operations
from kerneldbg.instrument.undefined.shadows import DEFINED, Shadows
from kerneldbg.instrument.undefined.variables import LIFETIME_START
from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.types import I1, I32, PTR
from kerneldbg.llvm.values import Global, Operand

# Says that some bytes are unwritten again: `void (ptr, i64)`.
UNWRITTEN_ROUTINE = "kerneldbg.unwritten"
ALLOCATORS = ("malloc", "calloc", "aligned_alloc")
COPIES = ("memcpy", "memmove")
# Nothing that we observe depends on these.
_IDLE = frozenset({
    "printf", "puts", "putchar", "assume", "prefetch", "lifetime", "invariant", "dbg", "donothing",
    "sideeffect", "experimental.noalias",
})  # fmt: skip
TRAPS = ("trap", "ubsantrap", "debugtrap")
# These write one number through each pointer: an exponent, or one of their first operand's type.
_WRITERS = {
    name + suffix: type_
    for name, type_ in (("frexp", I32), ("remquo", I32), ("modf", None), ("sincos", None))
    for suffix in ("", "f")
}
# Their lanes do not correspond to those of their operands.
_ACROSS_LANES = ("vector", "matrix", "x86", "aarch64", "experimental", "vp")


def routine(call: Instruction) -> str:
    """The name of what it calls, without an intrinsic's prefix and types."""
    if not call.callee.startswith("llvm."):
        return call.callee
    words = call.callee.split(".")
    return "experimental.noalias" if "noalias" in words else words[1]


def slot(position: int | str, shadow: Operand) -> Global:
    """Where the shadow of an argument or of a result waits."""
    return Global(f"watch.passed {position} {shadow.type}")


class Calls:
    def __init__(
        self,
        shadows: Shadows,
        memory: Memory,
        operations: Operations,
        defined: Collection[str],
        slots: dict[Global, Operand],
    ) -> None:
        self._shadows, self._memory, self._defined, self._slots = shadows, memory, defined, slots
        self._keep, self._elementwise = operations.keep, operations.elementwise

    def send(self, position: int | str, shadow: Operand) -> None:
        self._slots[slot(position, shadow)] = shadow
        self._shadows.do(f"store {shadow}, ptr {slot(position, shadow)}")

    def receive(self, position: int | str, value: Operand) -> Operand:
        clean = self._shadows.clean(value.type)
        self._slots[slot(position, clean)] = clean
        return self._shadows.emit(clean.type, f"load {clean.type}, ptr {slot(position, clean)}")

    def call(self, call: Instruction, arguments: list[Operand]) -> Operand | None:
        """`arguments` are their shadows. Gives that of the result, unless it is always defined."""
        if call.callee == UNWRITTEN_ROUTINE:
            pointer, size = call.operands
            self._memory.mark(pointer, self._memory.count(size), BLANK, "allocation")
            return None
        if call.callee in self._shadows.code.globals:
            raise NotRunnableError(f"poison cannot be followed through @{call.callee}")
        if call.callee and call.callee not in self._defined:
            return self._routine(call, arguments)
        if not call.callee:
            self._require_function(call)
        for position, shadow in enumerate(arguments):
            self.send(position, shadow)
        self._keep(call)
        return None if call.result is None else self.receive("result", call.operand)

    def _require_function(self, call: Instruction) -> None:
        """A pointer to anything but one of the module's functions would take the worker with it."""
        assert call.target
        shadows, target = self._shadows, Operand(PTR, call.target.value)
        shadows.require(shadows.of(target))
        verdict = shadows.cause("a call through a pointer that we cannot follow", Degree.FATAL)
        strays = "i1 true"
        for name in self._defined:
            if shadows.code.functions[name].type == call.target.type:
                other = shadows.compare("ne", target, Global(name))
                strays = str(shadows.emit(I1, f"and {strays}, {other.value}"))
        if shadows.certain:
            shadows.do(f"call void @watch.give_up_if({strays})")
        else:
            shadows.do(f"call void @watch.stop_if({strays}, {verdict})")

    def _routine(self, call: Instruction, arguments: list[Operand]) -> Operand | None:
        shadows, memory, name, operands = self._shadows, self._memory, routine(call), call.operands
        if call.callee.startswith(LIFETIME_START):
            memory.forget(operands[-1])
        elif name in _IDLE:
            self._define(call, f"{call.type} zeroinitializer")
        elif name in TRAPS:
            shadows.do(f"call void @watch.stop({shadows.cause('a trap', Degree.FATAL)})")
        elif name in COPIES:
            memory.copy(*operands[:3])
            self._define(call, str(operands[0]))
        elif name == "memset":
            memory.mark(operands[0], memory.count(operands[2]), arguments[1], name)
            self._keep(call)
        elif name in ("memcmp", "bcmp"):
            compared = [memory.scan(each, operands[2], name) for each in operands[:2]]
            self._keep(call)
            return None if shadows.certain else shadows.worst(*compared)
        elif name in ALLOCATORS:
            each = str(memory.count(operands[0])) if name == "calloc" else "i64 1"
            alignment = str(memory.count(operands[0])) if name == "aligned_alloc" else "i64 16"
            memory.allocate(call.operand, "heap", operands[-1], each, alignment, name == "calloc")
        elif name == "free":
            shadows.do(f"call void @watch.free({operands[0]})")
        elif name == "stacksave":
            shadows.do(f"{call.operand.value} = load ptr, ptr @watch.stack")
        elif name == "stackrestore":
            shadows.do(f"call void @watch.release(ptr @watch.stack, {operands[0]})")
        else:
            return self._computation(call, arguments)
        return None

    def _computation(self, call: Instruction, arguments: list[Operand]) -> Operand | None:
        shadows, name = self._shadows, routine(call)
        pointers = [each for each in call.operands if each.type.is_pointer]
        if pointers and name in _WRITERS:
            size = size_of(_WRITERS[name] or call.operands[0].type)
            shadow = shadows.poison_only(arguments[0]) if shadows.certain else arguments[0]
            for pointer in pointers:
                self._memory.mark(pointer, size, shadow, name)
        elif pointers and name not in ("ptrmask", "objectsize", "threadlocal", "write"):
            raise NotRunnableError(f"poison cannot be followed through @{call.callee}")
        if call.result is None:
            self._keep(call)
            return None
        if name not in _ACROSS_LANES or ".reduce." in call.callee:
            return self._elementwise(call)
        self._keep(call)
        if shadows.certain:
            return None
        overall = shadows.worst(DEFINED, *arguments)
        return shadows.fitted(overall, shadows.type(call.type))

    def _define(self, call: Instruction, value: str) -> None:
        if call.result is not None:
            self._shadows.do(f"{call.operand.value} = freeze {value}")
