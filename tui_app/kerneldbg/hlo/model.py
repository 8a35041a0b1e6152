"""The parsed form of HLO. Names have no `%`, and attributes are as written, so `str` gives HLO."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from kerneldbg.caches import cached_property
from kerneldbg.hlo import attributes
from kerneldbg.ir.location import Location

TUPLE = "tuple"
_CALLING = (
    "calls", "to_apply", "condition", "body", "select", "scatter", "true_computation",
    "false_computation", "branch_computations", "called_computations",
)  # fmt: skip
_INCIDENTAL = ("metadata", "control-predecessors", "origin")


@dataclass(frozen=True)
class Shape:
    """`f32[4,8]{0,1}`, or a tuple of `members`. A layout lists the axes from minor to major."""

    element: str
    dimensions: tuple[int, ...] = ()
    layout: tuple[int, ...] | None = None
    members: tuple[Shape, ...] = ()
    # What follows the colon of a layout: tiles, a memory space.
    details: str = ""
    # The axes whose size is only a bound.
    dynamic: tuple[int, ...] = ()

    @property
    def is_tuple(self) -> bool:
        return self.element == TUPLE

    @cached_property
    def leaves(self) -> tuple[Shape, ...]:
        """Its arrays, in order. A token holds nothing."""
        if self.is_tuple:
            return tuple(leaf for member in self.members for leaf in member.leaves)
        return () if self.element == "token" else (self,)

    @property
    def major_to_minor(self) -> tuple[int, ...]:
        return tuple(range(len(self.dimensions))) if self.layout is None else self.layout[::-1]

    @property
    def is_packed(self) -> bool:
        """Whether its layout gives an element less than a byte, as `E(4)` does."""
        return any(f"E({bits})" in self.details for bits in range(1, 8))

    def __str__(self) -> str:
        if self.is_tuple:
            return f"({', '.join(map(str, self.members))})"
        sizes = (f"{'<=' * (n in self.dynamic)}{size}" for n, size in enumerate(self.dimensions))
        layout = ",".join(map(str, self.layout or ())) + (self.details and f":{self.details}")
        return f"{self.element}[{','.join(sizes)}]" + (layout and f"{{{layout}}}")


@dataclass(frozen=True)
class Instruction:
    """`literal` is what a `constant` or a `parameter` has in place of operands."""

    name: str
    shape: Shape
    opcode: str
    operands: tuple[str, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)
    line: int = 0
    literal: str = ""

    @property
    def callees(self) -> list[str]:
        written = (self.attributes[key] for key in _CALLING if key in self.attributes)
        return [name for each in written for name in attributes.names(each)]

    def __str__(self) -> str:
        inside = self.literal or ", ".join(f"%{each}" for each in self.operands)
        return f"%{self.name} = {self.shape} {self.opcode}({inside}){_written(self.attributes)}"


@dataclass(frozen=True)
class Computation:
    """Each instruction comes after its operands."""

    name: str
    instructions: tuple[Instruction, ...]
    root: Instruction
    line: int = 0
    last_line: int = 0
    attributes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def named(self) -> dict[str, Instruction]:
        return {each.name: each for each in self.instructions}

    @cached_property
    def parameters(self) -> list[Instruction]:
        found = (each for each in self.instructions if each.opcode == "parameter")
        return sorted(found, key=lambda each: int(each.literal))

    def rewritten(self, rewrite: Callable[[Instruction], Instruction]) -> Computation:
        made = {each.name: rewrite(each) for each in self.instructions}
        return replace(self, instructions=tuple(made.values()), root=made[self.root.name])

    def __str__(self) -> str:
        rows = (f"  {'ROOT ' * (each is self.root)}{each}\n" for each in self.instructions)
        return f"%{self.name} {{\n{''.join(rows)}}}{_written(self.attributes)}"


@dataclass(frozen=True)
class Module:
    """`tables` holds `FileNames`, `StackFrames` and their kin, each by the number of its row."""

    name: str
    computations: Mapping[str, Computation]
    entry: Computation
    attributes: Mapping[str, str] = field(default_factory=dict)
    tables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def reached(self, computation: Computation) -> list[Computation]:
        """It and all that it calls, in the order of the text."""
        found, waiting = {computation.name: computation}, [computation]
        while waiting:
            for name in (n for each in waiting.pop().instructions for n in each.callees):
                if name not in found and name in self.computations:
                    found[name] = self.computations[name]
                    waiting.append(found[name])
        return sorted(found.values(), key=lambda each: each.line)

    def rooted(self, entry: Computation) -> Module:
        """With only what `entry` calls, and nothing of the user's source or of a schedule."""
        called = [each for each in self.reached(entry) if each is not entry]
        plain = {each.name: each.rewritten(_plain) for each in (*called, entry)}
        return Module(self.name, plain, plain[entry.name])

    def rewritten(self, rewrite: Callable[[Instruction], Instruction]) -> Module:
        made = {name: each.rewritten(rewrite) for name, each in self.computations.items()}
        return replace(self, computations=made, entry=made[self.entry.name])

    def location(self, instruction: Instruction) -> str:
        """Where it lies in the user's source, such as "models.py:48"."""
        place = attributes.fields(instruction.attributes.get("metadata", ""))
        file, line = place.get("source_file"), place.get("source_line")
        if not file:
            frame = attributes.fields(self._row("StackFrames", place.get("stack_frame_id")))
            place = attributes.fields(self._row("FileLocations", frame.get("file_location_id")))
            file, line = self._row("FileNames", place.get("file_name_id")), place.get("line")
        return Location.of(f"{attributes.string(file)}:{line}") if file and line else ""

    def _row(self, table: str, number: str | None) -> str:
        return self.tables.get(table, {}).get(number or "", "")

    def __str__(self) -> str:
        tables = (
            "\n".join([title, *(f"{number} {row}" for number, row in rows.items())])
            for title, rows in self.tables.items()
        )
        bodies = (f"{'ENTRY ' * (e is self.entry)}{e}" for e in self.computations.values())
        head = f"HloModule {self.name}{_written(self.attributes)}"
        return "\n\n".join([head, *tables, *bodies]) + "\n"


def _plain(instruction: Instruction) -> Instruction:
    kept = {key: each for key, each in instruction.attributes.items() if key not in _INCIDENTAL}
    return replace(instruction, attributes=kept)


def _written(values: Mapping[str, str]) -> str:
    return "".join(f", {key}={value}" for key, value in values.items())
