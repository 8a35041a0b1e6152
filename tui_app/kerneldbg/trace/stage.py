"""One step of a compilation: something to read and, with luck, something to run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal, NamedTuple, NoReturn

from kerneldbg.caches import cached_property
from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.bounds import check_bounds
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.loop_notation import kernel_listing
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.module import Module, llvm_listing
from kerneldbg.ir.notation import program_listing
from kerneldbg.ir.program import Program
from kerneldbg.ir.tree import program_tree
from kerneldbg.text import one_line

Level = Literal["expr", "loops", "mlir", "hlo", "onnx", "llvm", "asm", "recorded", "runtime"]
Code = Program | Kernel | Module


class Phase(NamedTuple):
    """A part of a compile. Phases sort in the order in which code passes through them."""

    rank: int = -1
    name: str = ""


@dataclass(frozen=True, eq=False)
class Stage:
    """Text and code are made on demand. `build` raises the reason why there is no code."""

    name: str
    level: Level
    render: Callable[[], Listing]
    build: Callable[[], Code]
    note: str = ""
    program: Program | None = None
    # The stage that this one lowers. Its origins are nodes of that stage.
    source: Stage | None = None
    # Its pass did nothing.
    unchanged: bool = False
    # Its code came from a file and is someone else's program, so only a request runs it.
    foreign: bool = False
    # Builds it with another function's inputs and outputs, where its signature leaves them open.
    adapt: Callable[[Sequence[Buffer]], Module] | None = None
    # Builds it to be undefined where its program is, or gives None if that is nowhere.
    # With `certain=True`, it is also None if nothing could be blamed on the stage.
    # With a `runner`, it may run the stage's code to find that out.
    with_poison: Callable[..., Module | None] | None = None
    # The same stage, with the buffers at these positions among its inputs as outputs too.
    updating: Callable[[Collection[int]], Stage] | None = None
    # In a log, the function that it shows.
    function: str = ""
    # It shows code that launches kernels, or none at all, so there is nothing to check.
    host: bool = False
    # An earlier stage with the very same code, whose result is this one's too.
    same_as: Stage | None = None
    # The other functions that its pass changed. They are checked with it, but are not listed.
    parts: tuple[Stage, ...] = ()
    # In a folder, the name of the file that holds it.
    file: str = ""
    # The pipeline that its pass belongs to, which heads it in a list of stages.
    group: str = ""
    # The graph that `program` expands, and its values as a tree.
    graph: Graph | None = None
    outline: Callable[[], Listing] | None = None
    # Its function as a file that stands alone, with all that it needs.
    excerpt: Callable[[], str] | None = None
    # A log is too long to keep its graphs, so its stages read theirs on request.
    read_graph: Callable[[], Graph | None] | None = None
    # Of an ONNX model, whose text is only ours: its nodes without its weights, serialised.
    skeleton: bytes = b""

    @staticmethod
    def of(name: str, code: Code, note: str = "", source: Stage | None = None) -> Stage:
        if isinstance(code, Kernel):
            render = partial(kernel_listing, code)
            return Stage(name, "loops", render, lambda: code, note, source=source)
        if isinstance(code, Module):
            render = partial(llvm_listing, code.text, code.notes)
            return Stage(name, "llvm", render, lambda: code, note, source=source)
        program = code if source else code.numbered()

        def checked() -> Program:
            check_bounds(program)
            return program

        return Stage(name, "expr", lambda: program_listing(program), checked, note, program, source)

    def as_graph(self) -> Graph | None:
        return self.graph or (self.read_graph() if self.read_graph else None)

    @property
    def language(self) -> Level:
        """That of its file. A lone function of MLIR is at the level of its expression."""
        return "mlir" if self.level == "expr" and self.excerpt else self.level

    def file_line(self, line: int) -> int:
        """From a line as its module counts them. A dump of LLVM IR is read as a file of its own."""
        is_dump = self.function and self.level == "llvm"
        return line + self.listing.first_line - 1 if is_dump else line

    @property
    def file_names(self) -> Mapping[str, str]:
        """What other programs call its tensors. Only ONNX's names are part of an interface."""
        if not (self.graph and self.program and self.level == "onnx"):
            return {}
        # An output that is an input or a weight is a copy, under another name.
        names, outputs = (
            self.graph.spellings,
            zip(self.program.outputs, self.graph.outputs, strict=True),
        )
        return names | {name: names[value.name] for name, value in outputs}

    def respelled(self, text: str) -> str:
        """Words about its tensors, with their names as its file spells them."""
        return one_line(self.graph.respelled(text)) if self.graph else text

    @property
    def listing(self) -> Listing:
        """A log is too long to keep, so only its stages that were read last stay in memory."""
        return _recent_listing(self) if self.function or self.host else self._listing

    @property
    def tree(self) -> Listing:
        """Only expressions have a tree apart from their text."""
        return self._tree or self.listing

    @cached_property
    def _listing(self) -> Listing:
        return self.render()

    @cached_property
    def _tree(self) -> Listing | None:
        if self.outline:
            return self.outline()
        return program_tree(self.program) if self.program else None


@lru_cache(maxsize=8)
def _recent_listing(stage: Stage) -> Listing:
    return stage.render()


def failing(error: KerneldbgError) -> Callable[[], NoReturn]:
    """The `build` of a stage that has no code."""

    def build() -> NoReturn:
        raise error.detached()

    return build
