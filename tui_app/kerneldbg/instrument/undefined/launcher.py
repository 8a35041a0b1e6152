"""A module that runs another once, shadowed, and reports what was undefined."""

import math
from dataclasses import dataclass, replace
from importlib import resources

from kerneldbg import limits
from kerneldbg.instrument import launching
from kerneldbg.instrument.flow import reachable_functions
from kerneldbg.instrument.masked import SPARE, SPARE_BYTES
from kerneldbg.instrument.undefined.calls import slot
from kerneldbg.instrument.undefined.causes import UNFINISHED, UNWRITTEN, UNWRITTEN_BYTE, Causes
from kerneldbg.instrument.undefined.functions import Shadower
from kerneldbg.instrument.undefined.memory import size_of
from kerneldbg.instrument.undefined.shadows import DEFINED, Shadows
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Module
from kerneldbg.ir.numbers import I64, integer
from kerneldbg.llvm import model
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.values import Global, Operand
from kerneldbg.native.protocol import POISON

_U16 = integer(16, False)
# How many instructions each call may run.
STEPS = Buffer("watch.steps", I64, (), "input")
# 0, UNFINISHED, or the shadow that ended the call.
VERDICT = Buffer("watch.verdict", _U16, (), "output")
# A call that wants more of either is unfinished.
HEAP_BYTES, STACK_BYTES = 1 << 29, limits.STACK_BYTES // 2
_RUNTIME = resources.files(__package__).joinpath("runtime.ll").read_text()


def shadow_of(output: Buffer) -> Buffer:
    """With a shadow for each byte of each element."""
    shape = math.prod(output.shape), output.type.size
    return Buffer(f"watch.shadow.{output.name}", _U16, shape, "output")


@dataclass(frozen=True)
class Shadowed:
    module: Module
    causes: Causes


def watched(module: Module, certain: bool) -> Shadowed:
    code, causes = parse(module.text), Causes()
    functions = reachable_functions(code, (each.symbol for each in module.launches))
    defined = [each.name for each in functions]
    slots: dict[Global, Operand] = {}
    shadowed = [
        Shadower(each, Shadows(code, causes, certain), defined, slots).shadowed()
        for each in functions
    ]
    others = (each for name, each in code.functions.items() if name not in defined)
    # The results are not wanted, so they need not be shared.
    inner = [replace(b, role="temporary") if b.role != "input" else b for b in module.buffers]
    buffers = (*inner, STEPS, VERDICT, *map(shadow_of, module.outputs))
    parts = [
        launching.linked(code, others, shadowed, _RUNTIME),
        *(f"{name} = internal global {each.type} zeroinitializer" for name, each in slots.items()),
        _constants(certain),
        _launcher(module, code, launching.parameters(buffers), slots),
    ]
    return Shadowed(launching.single_launch("watch", "\n".join(parts), buffers, VERDICT), causes)


def _constants(certain: bool) -> str:
    return f"""@watch.CERTAIN = internal constant i1 {int(certain)}
@watch.UNWRITTEN = internal constant i16 {UNWRITTEN}
@watch.UNFINISHED = internal constant i16 {UNFINISHED}
@watch.HEAP_BYTES = internal constant i64 {HEAP_BYTES}
@watch.STACK_BYTES = internal constant i64 {STACK_BYTES}"""


def _launcher(
    module: Module, code: model.Module, pointers: dict[str, str], slots: dict[Global, Operand]
) -> str:
    body = [_object(f"ptr {SPARE}, i64 {SPARE_BYTES}", 0)]
    for name, variable in launching.stored_globals(code).items():
        extent = f"ptr {name}, {size_of(variable.type)}"
        body.append(_object(extent, "ptr null" if variable.kind == "constant" else 0))
    for each in module.buffers:
        pointer = pointers[each.name]
        shadow: str | int = "ptr null" if each.role == "input" else UNWRITTEN_BYTE
        if each.role == "output":
            shadow = pointers[shadow_of(each).name]
            body.append(f"call ptr @memset({pointer}, i32 {POISON}, i64 {each.bytes})")
        body.append(_object(f"{pointer}, i64 {each.bytes}", shadow))
    for number, launch in enumerate(module.launches):
        box = tuple(bound for extent in launch.shape for bound in (0, extent))
        passed = (slot(position, DEFINED) for position in range(len(launch.buffers) + len(box)))
        body += [f"store {DEFINED}, ptr {each}" for each in passed if each in slots]
        body += launching.calls(module, number, [] if 0 in launch.shape else [box], pointers)
    first = [
        "%frame = alloca i8",
        "%top = ptrtoint ptr %frame to i64",
        "store i64 %top, ptr @watch.top",
        f"%steps = load i64, {pointers[STEPS.name]}",
        "store i64 %steps, ptr @watch.steps",
        "store i64 0, ptr @watch.allocated",
        "store i16 0, ptr @watch.verdict",
    ]
    last = [
        "call void @watch.release(ptr @watch.stack, ptr null)",
        "call void @watch.release(ptr @watch.heap, ptr null)",
        "%verdict = load volatile i16, ptr @watch.verdict",
        f"store i16 %verdict, {pointers[VERDICT.name]}",
    ]
    return launching.launcher("watch", pointers.values(), first, body, last)


def _object(extent: str, shadow: str | int) -> str:
    """`shadow` is where its shadows are, or the byte with which to fill new ones."""
    if isinstance(shadow, int):
        return f"call void @watch.adopt({extent}, i32 {shadow})"
    return f"call ptr @watch.add(ptr @watch.heap, {extent}, {shadow}, ptr null)"
