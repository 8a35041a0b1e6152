"""The LLVM level: IR as text, and how to call it."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.program import Program
from kerneldbg.ir.signature import Port, Signature

# Among a module's fast-maths flags: its runtime takes subnormal numbers for zero.
FLUSHES = "daz"
_LOCATION = re.compile(
    r"^(!\d+) = (?:distinct )?!DILocation\(line: (\d+)(?:, column: (\d+))?", re.M
)
ATTACHED = re.compile(r"!dbg (!\d+)")
_METADATA = re.compile(r"!|attributes #|; Function Attrs|; ModuleID|source_filename|target ")
_ASSEMBLY_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)\s+(\d+)")
_ASSEMBLY_NOISE = re.compile(r"\s*\.(loc|file|cfi|p2align|type|size|globl|Ltmp|Lfunc)")


@dataclass(frozen=True)
class Launch:
    """`void symbol(ptr buffer..., i64 lo, i64 hi, ...)`, which computes a box of `tensor`."""

    symbol: str
    tensor: str
    buffers: tuple[str, ...]
    shape: tuple[int, ...]
    grain: tuple[int, ...]
    tile: tuple[int, ...]
    # A rough cost of the whole, to size tasks and samples. It is never reported.
    seconds: float = field(compare=False)
    # And of the smallest box, which has to pack its operands all the same.
    least_seconds: float = field(default=0, compare=False)
    # How many threads may run it, or 0 for any number.
    threads: int = 0
    # The size of its cache blocks on each axis, or 0 where it has none.
    block: tuple[int, ...] = ()


@dataclass(frozen=True)
class View:
    """A tensor that has no buffer of its own, but lies `offset` bytes into `buffer`."""

    name: str
    buffer: str
    offset: int


@dataclass(frozen=True)
class Module:
    """A debug location's line is an origin, and its column counts from 1 into `notes`."""

    text: str
    buffers: tuple[Buffer, ...]
    launches: tuple[Launch, ...]
    program: Program | None = field(default=None, compare=False)
    notes: tuple[str, ...] = ()
    views: tuple[View, ...] = ()
    # It has so little work that compiling it well would take longer than running it badly.
    quick: bool = False
    # Its sizes are fixed and no branch looks at data, so what one run misses is dead code.
    has_one_path: bool = field(default=False, compare=False, kw_only=True)
    # The fast-maths flags of the code that it was read from, under LLVM's names.
    fast_maths: frozenset[str] = field(default=frozenset(), compare=False)
    # The inputs and outputs whose buffers do not hold them row by row.
    layouts: tuple[Port, ...] = ()
    # The file's own buffers and tensors that lie in its last buffer, each with its offset there.
    locals: tuple[tuple[int, Buffer], ...] = field(default=(), compare=False, kw_only=True)

    def place(self, name: str) -> tuple[str, int]:
        """The buffer and the offset of what a launch calls `name`."""
        return next(((v.buffer, v.offset) for v in self.views if v.name == name), (name, 0))

    def renamed(self, names: Mapping[str, str]) -> "Module":
        """With another name for each buffer. The text takes them by position, so it stays."""
        buffers = (replace(each, name=names[each.name]) for each in self.buffers)
        launches = (
            replace(each, tensor=names[each.tensor], buffers=tuple(names[n] for n in each.buffers))
            for each in self.launches
        )
        layouts = tuple(replace(each, name=names[each.name]) for each in self.layouts)
        return replace(self, buffers=tuple(buffers), launches=tuple(launches), layouts=layouts)

    @property
    def signature(self) -> Signature:
        declared = {each.name: each for each in self.layouts}

        def port(buffer: Buffer) -> Port:
            return declared.get(buffer.name) or Port.of(buffer, raw=not self.program)

        return Signature(tuple(map(port, self.inputs)), tuple(map(port, self.outputs)))

    @property
    def inputs(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.role == "input"]

    @property
    def outputs(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.role == "output"]

    @property
    def seconds(self) -> float:
        return sum(launch.seconds for launch in self.launches)


@dataclass(frozen=True)
class Recording(Module):
    """A module that ran elsewhere, of which only the bits of its outputs are left."""

    # None stands for an output that was not kept.
    arrays: tuple[Any, ...] = field(default=(), compare=False)
    # The code whose outputs they should be.
    kernel: Module = field(kw_only=True, compare=False)


@dataclass(frozen=True, kw_only=True)
class Hosted(Module):
    """Code that another runtime runs, in a child process whose program is the module `host`."""

    host: str
    # What the host is to run, in its own terms.
    setting: Hashable
    # The host's name for each buffer, and its inputs that are the same in every call.
    spellings: Mapping[str, str] = field(compare=False)
    fixed: Mapping[str, Any] = field(compare=False)
    # From a program to one that rounds as the host's kernels do.
    likeness: Callable[[Program], Program] = field(compare=False)


@dataclass(frozen=True)
class Calls:
    """What a host is sent. It answers with the outputs and its seconds. First axes count calls."""

    setting: Any
    inputs: Mapping[str, Any]
    outputs: list[str]
    count: int
    repeat: int


def debug_locations(text: str) -> dict[str, tuple[int, int]]:
    """The line and the column of each, by a name such as `!7`."""
    return {name: (int(line), int(column or 0)) for name, line, column in _LOCATION.findall(text)}


def llvm_listing(text: str, notes: tuple[str, ...] = ()) -> Listing:
    locations = debug_locations(text)
    lines = []
    for line in text.strip("\n").split("\n"):
        attached = ATTACHED.search(line)
        location = locations.get(attached[1], (0, 0)) if attached else (0, 0)
        lines.append(_located(line, location, notes, bool(_METADATA.match(line))))
    return Listing("llvm", lines)


def assembly_listing(text: str, notes: tuple[str, ...] = ()) -> Listing:
    def lines() -> Iterator[Line]:
        location, in_debug_section = (0, 0), False
        for line in text.expandtabs().splitlines():
            if found := _ASSEMBLY_LOCATION.match(line):
                location = int(found[1]), int(found[2])
            elif re.match(r"\s*\.(section|text)", line):
                location, in_debug_section = (0, 0), "debug" in line or "note" in line
            is_instruction = bool(re.match(r"\s+[a-z@]", line))
            noise = in_debug_section or bool(_ASSEMBLY_NOISE.match(line))
            yield _located(line, location if is_instruction else (0, 0), notes, noise)

    return Listing("asm", list(lines()))


def _located(text: str, location: tuple[int, int], notes: tuple[str, ...], metadata: bool) -> Line:
    origin, note = location
    label = notes[note - 1] if 0 < note <= len(notes) else ""
    return Line(text, frozenset({origin} if origin else ()), label, metadata)
