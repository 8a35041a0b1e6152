"""Decides what each parameter is given: from `--arg`, another file's signature, or its own type."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerneldbg.errors import InputError, NotRunnableError, Suggestion
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.names import Names, identifier
from kerneldbg.ir.numbers import Format
from kerneldbg.llvm.literals import FLOATS
from kerneldbg.llvm.model import Function, Parameter
from kerneldbg.llvm.tokens import is_number
from kerneldbg.llvm.types import VOID, PointerType, StructType, Type
from kerneldbg.translate.arguments import Argument, Role
from kerneldbg.translate.llvm.effects import READ, WRITE
from kerneldbg.translate.llvm.values import Layout

# One less than a power of two leaves the longest remainder at every vector width and unroll factor,
# so the main loop, its vector epilogue and the scalar loop all run. It also holds every 8-bit code.
SUGGESTED_SIZE = 511
EXAMPLE = f"f32[{SUGGESTED_SIZE}]"


@dataclass(eq=False)
class Slot:
    """A parameter, or a part of the result. One with neither buffers nor values is given zero."""

    label: str
    role: Role
    parameter: Parameter | None = None
    # None for a pointer.
    layout: Layout | None = None
    used: bool = True
    input: Buffer | None = None
    output: Buffer | None = None
    values: tuple[int | float, ...] = ()

    @property
    def is_open(self) -> bool:
        return not (self.input or self.output or self.values)

    @property
    def is_count(self) -> bool:
        """Next to pointers, an integer is likely a size, and a random size would overrun them."""
        if not (self.parameter and self.layout) or self.layout.shape:
            return False
        return not self.layout.element.is_float and self.layout.element.bits >= 16

    def hold(self, element: Format, shape: tuple[int, ...], names: Names) -> None:
        if self.role != "out":
            self.input = Buffer(names.fresh(self.label), element, shape, "input")
        if self.role != "in":
            name = names.fresh(f"{self.label}_out" if self.input else self.label)
            self.output = Buffer(name, element, shape, "output")


def stated(arguments: Sequence[Argument], function: str, *keys: str) -> Argument | None:
    """One that names the function wins, and then the last."""
    for wanted in ({f"{function}.{key}" for key in keys}, set(keys)):
        if found := [each for each in arguments if each.key in wanted]:
            return found[-1]
    return None


def _label(parameter: Parameter) -> str:
    return f"arg{parameter.position}" if is_number(parameter.name) else parameter.name


def keys_of(parameter: Parameter) -> tuple[str, ...]:
    return _label(parameter), str(parameter.position), f"arg{parameter.position}"


def bind(
    function: Function,
    effects: Sequence[set[str]],
    arguments: Sequence[Argument],
    like: Sequence[Buffer] = (),
) -> list[Slot]:
    """The parameters in order, then the parts of the result."""
    slots = _slots(function, effects)
    given: dict[Slot, Argument] = {}
    for slot in slots:
        keys = keys_of(slot.parameter) if slot.parameter else (slot.label, "return")
        argument = stated(arguments, function.name, *keys)
        if argument and _applies(argument, slot, function):
            given[slot] = argument
            slot.values = argument.values
            if argument.role and not slot.layout:
                slot.role = argument.role
    if like:
        _adopt([each for each in slots if not each.values], like, function)
    else:
        _make_buffers(slots, given)
    if missing := [each for each in slots if each.is_open and each.used and each.parameter]:
        raise _undescribed(function, missing)
    return slots


def _make_buffers(slots: list[Slot], given: dict[Slot, Argument]) -> None:
    names = Names()
    has_pointers = any(not each.layout for each in slots)
    for slot in slots:
        argument = given.get(slot)
        if argument and argument.type:
            shape = argument.shape or (slot.layout.shape if slot.layout else ())
            slot.hold(argument.type, shape, names)
        elif slot.is_open and slot.layout and not (has_pointers and slot.is_count):
            slot.hold(slot.layout.element, slot.layout.shape, names)


def _role(effect: set[str]) -> Role:
    if WRITE not in effect:
        return "in"
    return "inout" if READ in effect else "out"


def _slots(function: Function, effects: Sequence[set[str]]) -> list[Slot]:
    slots = []
    for parameter, effect in zip(function.parameters, effects, strict=True):
        role = _role(effect)
        layout = None if isinstance(parameter.type, PointerType) else Layout.of(parameter.type)
        used = any(function.users(parameter.name))
        slots.append(Slot(_label(parameter), role, parameter, layout, used))
    if isinstance(function.result, StructType):
        parts = enumerate(function.result.fields)
        return slots + [Slot(f"result{n}", "out", None, Layout.of(part)) for n, part in parts]
    if function.result != VOID:
        slots.append(Slot("result", "out", None, Layout.of(function.result)))
    return slots


def _applies(argument: Argument, slot: Slot, function: Function) -> bool:
    """A bare name or position may be meant for another function, so there a misfit is no error."""
    if not (layout := slot.layout):
        fits = bool(argument.type) or argument.values == (0,)
    elif argument.type:
        fits = layout.fits(argument.type, argument.shape or layout.shape)
    else:
        whole = layout.element.is_float or all(isinstance(v, int) for v in argument.values)
        fits = bool(slot.parameter) and whole and len(argument.values) in (1, *layout.shape[:1])
    if not fits and argument.key.startswith(f"{function.name}."):
        kind = layout.type if layout else f"a pointer, which needs a type and a size: {EXAMPLE}"
        raise InputError(f"--arg {argument.text}: {slot.label} is {kind}")
    return fits


def _adopt(slots: list[Slot], like: Sequence[Buffer], function: Function) -> None:
    """Inputs go by name if they can and otherwise by order, as outputs do."""
    inputs = [each for each in like if each.role == "input"]
    outputs = [each for each in like if each.role == "output"]
    writers = _writers(slots, len(outputs))
    fitting = (each for each in _readers(slots, writers, inputs) if _fit(each, inputs))
    if (readers := next(fitting, None)) is None or not _fit(writers, outputs):
        ours = ", ".join(str(each.type) for each in function.parameters)
        raise NotRunnableError(
            f"{function.result} @{function.name}({ours}) does not fit "
            f"the other signature, ({_spell(inputs)}) -> ({_spell(outputs)})"
        )
    for slot, buffer in zip(readers, inputs, strict=True):
        slot.input = buffer
    for slot, buffer in zip(writers, outputs, strict=True):
        slot.output = buffer
    # One integer beside vectors of one length is that length.
    counts = [each for each in slots if each.is_open and each.is_count and each.used]
    shapes = {each.shape for each in like if each.shape}
    if len(counts) == len(shapes) == 1 and len(shape := shapes.pop()) == 1:
        counts[0].values = shape


def _writers(slots: list[Slot], wanted: int) -> list[Slot]:
    writers = [each for each in slots if each.role != "in"]
    if len(writers) > wanted:
        # A status code beside the real results.
        writers = [each for each in writers if each.parameter]
    if len(writers) < wanted:
        # A pointer that should be written, and is not.
        idle = [each for each in reversed(slots) if not each.layout and each.role == "in"]
        chosen = [*writers, *sorted(idle, key=lambda each: each.used)][:wanted]
        writers = [each for each in slots if each in chosen]
    return writers


def _readers(slots: list[Slot], writers: list[Slot], inputs: list[Buffer]) -> Iterator[list[Slot]]:
    """The slots that may take the inputs, likeliest first."""
    parameters = [each for each in slots if each.parameter]
    by_name = {identifier(each.label): each for each in parameters}
    if all(each.name in by_name for each in inputs):
        yield [by_name[each.name] for each in inputs]
    unwritten = [each for each in parameters if each not in writers]
    or_updated = [each for each in parameters if each not in writers or each.role == "inout"]
    choices = [unwritten, or_updated]
    yield from choices
    choices = [[each for each in choice if not each.is_count] for choice in choices]
    yield from choices
    yield from ([each for each in choice if each.used] for choice in choices)


def _spell(buffers: Sequence[Buffer]) -> str:
    return ", ".join(f"{each.type}{list(each.shape)}" for each in buffers)


def _fit(slots: Sequence[Slot], buffers: Sequence[Buffer]) -> bool:
    return len(slots) == len(buffers) and all(
        not slot.layout or slot.layout.fits(buffer.type, buffer.shape)
        for slot, buffer in zip(slots, buffers, strict=True)
    )


def _undescribed(function: Function, missing: Sequence[Slot]) -> NotRunnableError:
    cures = []
    for slot in missing:
        role = "" if slot.role == "in" else f"{slot.role}:"
        value = str(SUGGESTED_SIZE)
        if not slot.layout:
            value = f"{role}{_likely_element(function, slot)}[{value}]"
        cures.append(Suggestion("arg", f"{slot.label}={value}"))
    labels = ", ".join(each.label for each in missing)
    flags = " ".join(f"--arg {shlex.quote(each.value)}" for each in cures)
    return NotRunnableError(
        f"the signature of @{function.name} does not describe {labels}; "
        f"edit the types and sizes in: {flags}"
    ).suggesting(*cures)


def _likely_element(function: Function, slot: Slot) -> Format | str:
    assert slot.parameter
    for type_ in _pointees(function, slot.parameter):
        while type_ and len(type_.parts) == 1:
            type_ = type_.parts[0]
        if type_ and str(type_) in (*FLOATS, "i8", "i16", "i32", "i64"):
            return Layout.of(type_).element
    return "f32"


def _pointees(function: Function, parameter: Parameter) -> Iterator[Type | None]:
    """What it may point to, likeliest first."""
    if isinstance(parameter.type, PointerType):
        yield parameter.type.pointee
    derived = {parameter.operand.value}
    for each in function.instructions:
        values = [operand.value for operand in each.operands]
        if each.opcode == "load" and values[0] in derived:
            yield each.type
        elif each.opcode == "store" and values[1] in derived:
            yield each.operands[0].type
        elif each.opcode == "store" and values[0] in derived:
            # Unoptimised code keeps its pointers in stack slots.
            derived.add(values[1])
        if each.type.is_pointer and derived.intersection(values):
            derived.add(each.operand.value)
