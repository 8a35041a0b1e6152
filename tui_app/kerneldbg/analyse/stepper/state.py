"""A stopped run in words, which another thread can draw while the run goes on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneldbg.analyse.stepper.memory import Access
from kerneldbg.analyse.stepper.stepper import Stepper
from kerneldbg.ir.numbers import BOOL, F32, INDEX, Format


@dataclass(frozen=True)
class State:
    """`line` runs next, and is 0 at the end. Locals, loads and stores have the newest first."""

    heading: str
    line: int
    last_line: int
    breakpoints: frozenset[int]
    indexes: str
    locals: list[str]
    loads: list[str]
    stores: list[str]

    @staticmethod
    def of(stepper: Stepper) -> "State":
        machine = stepper.machine
        box = ", ".join(f"{span.start}:{span.stop}" for span in machine.box)
        # What the last statement used stays on show, though its block may have ended.
        scope = {**machine.previous.scope, **machine.current.scope}
        counters = [n for n, each in scope.items() if each.type == INDEX and each.lanes == 1]
        indexes = [f"{name}={machine.variables[name]}" for name in counters]
        others = []
        for name in sorted(scope, key=lambda each: each == machine.previous.sets):
            if name not in counters:
                variable, value = scope[name], machine.variables[name]
                lanes = value if variable.lanes > 1 else [value]
                others.append(f"{name}: {variable.type} = {_lanes(lanes, variable.type)}")
        return State(
            f"{machine.nest.tensor}[{box}], step {machine.steps:,}: {stepper.reason}",
            machine.current.line,
            machine.previous.line,
            frozenset(stepper.lines),
            "  ".join(indexes),
            others[::-1],
            [_access(each) for each in reversed(machine.memory.loads)],
            [_access(each) for each in reversed(machine.memory.stores)],
        )


def _number(value: Any, element: Format) -> str:
    if element.is_narrow:
        return f"{element.decode(value):g} ({value:#x})"
    if element.kind == "unsigned" and value > 9:
        return f"{value} ({value:#x})"
    if element == BOOL:
        return str(bool(value))
    return str(np.float32(value) if element == F32 else value)


def _lanes(values: Sequence[Any], element: Format) -> str:
    words = ["off" if each is None else _number(each, element) for each in values]
    return f"<{', '.join(words)}>" if words[1:] else words[0]


def _access(access: Access) -> str:
    buffer, positions, values = access
    if not (live := [at for at in positions if at is not None]):
        return f"{buffer.name}: masked off"
    ends = dict.fromkeys((live[0], live[-1]))
    places = "..".join(str([int(n) for n in np.unravel_index(at, buffer.shape)]) for at in ends)
    lanes = [None if at is None else value for at, value in zip(positions, values, strict=True)]
    return f"{buffer.name}{places} = {_lanes(lanes, buffer.type)}"
