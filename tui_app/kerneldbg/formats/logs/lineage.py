"""Chooses the reference of each version of a function: the earliest that runs and is comparable."""

import contextlib
import functools
import math
import re
import threading
from collections.abc import Collection
from dataclasses import dataclass, replace

from kerneldbg.caches import remembering
from kerneldbg.compilers import COMPILERS
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.evaluate.work import work
from kerneldbg.formats.excerpts import REDUCED_STEP
from kerneldbg.formats.logs.translation import Translator
from kerneldbg.formats.logs.versions import Version
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.ir.signature import Port
from kerneldbg.native.runner import Runner
from kerneldbg.translate.llvm.dumps import signature
from kerneldbg.translate.running.holders import with_holders
from kerneldbg.translate.running.interface import Interface

# Code that is kept, in bytes of LLVM IR. An expression or an error counts as the least.
KEPT_BYTES, LEAST_BYTES = 4 << 20, 64 << 10
# A model with more work than this is evaluated. If it reads what it never set, a run op by op can
# say so, and is worth this long.
LARGE_TERMS, SLOW_SECONDS = 100_000, 0.2
# These may rightly change what a private function does with arguments that no caller passes.
_INTERPROCEDURAL = re.compile(
    r"IPSCCP|^SCCP$|Interprocedural|IPO|Dead ?Arg|DeadValues|Attributor|Speciali[sz]"
)
_NEW_INTERFACE = "changes the interface of"
_FOLDED = "may have folded an elided constant of"
_SPECIALISED = "may rely on the callers of"

Built = Program | Module | NotRunnableError | InvalidError


@dataclass(frozen=True)
class Lineage:
    """What the versions of a function share, from one change of its interface to the next."""

    reference: Version | None = None
    # In MLIR, its buffers. In LLVM IR, the types in its signature and the reference's buffers.
    interface: Interface | None = None
    types: str = ""
    buffers: tuple[Buffer, ...] = ()
    # Why it cannot be compared with the reference before it, if there was one.
    restart: str = ""
    # The reference's tensors that `interface` no longer holds row by row.
    layouts: tuple[Port, ...] = ()
    # It is a model whose reference is an expression, with more work than is worth running op by op.
    is_large: bool = False

    @property
    def is_padded(self) -> bool:
        return any(e.storage and math.prod(e.storage.shape) > e.size for e in self.layouts)

    def restarted(self, why: str) -> "Lineage":
        return Lineage(restart=why if self.reference else self.restart)


class Lineages:
    """Nothing is parsed until a version is asked for, and then only the past that bears on it."""

    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        self._known: dict[Version, Lineage] = {}
        # By a lineage's reference, the arguments that a source from outside the log writes to.
        self.updated: dict[Version | None, Collection[int]] = {}
        self._lock = threading.RLock()
        self._built = remembering(self._build, _size, KEPT_BYTES)
        # A check asks for it several times running.
        self._poisoned = functools.lru_cache(maxsize=1)(translator.with_poison)

    def of(self, version: Version) -> Lineage:
        with self._lock:
            chain: list[Version] = []
            each: Version | None = version
            while each and each not in self._known:
                chain.append(each)
                each = each.previous
            lineage = self._known[each] if each else Lineage()
            for each in reversed(chain):
                lineage = self._known[each] = self._after(lineage, each)
            return lineage

    def restart_after_fold(self, version: Version) -> None:
        with self._lock:
            lineage = replace(self.of(version), reference=version, restart=_FOLDED)
            for later in (version.function.latest or version).history():
                if later is version:
                    break
                self._known.pop(later, None)
            self._known[version] = lineage

    def with_poison(
        self,
        version: Version,
        updated: Collection[int] = (),
        certain: bool = False,
        runner: Runner | None = None,
    ) -> Module | None:
        lineage = self._updating(version, updated)
        try:
            interface = lineage.interface
            module = interface and self._poisoned(version, interface, certain, runner)
        except NotRunnableError:
            return None
        return replace(module, layouts=lineage.layouts) if module else None

    def graph(self, version: Version) -> Graph | None:
        lineage = self.of(version)
        if not lineage.interface or lineage.layouts:
            return None
        try:
            return self.translator.graph(version, lineage.interface)
        except (NotRunnableError, InvalidError, InputError):
            return None

    def code(self, version: Version, updated: Collection[int] = ()) -> Program | Module:
        lineage = self._updating(version, updated)
        if lineage.reference is version:
            lineage = replace(lineage, reference=None, buffers=(), is_large=False)
        if isinstance(code := self._built(version, lineage), Exception):
            raise code.detached()
        return code

    def first_unplaced(self, version: Version) -> Version | None:
        """Where the log passes straight from bindings that may still move to bare pointers."""
        first, earlier = None, version
        while earlier.symbol.op == "llvm.func" and earlier.previous:
            first, earlier = earlier, earlier.previous
        # A reduced case was cut from a log that did say.
        if not first or earlier.dump.header.name == REDUCED_STEP:
            return None
        with contextlib.suppress(NotRunnableError, InvalidError):
            last = self.translator.interface(earlier)
            return first if last and last.is_dispatch and not last.settled else None
        return None

    def _updating(self, version: Version, updated: Collection[int]) -> Lineage:
        """`updated` are the positions of arguments that are to be outputs in any case."""
        lineage = self.of(version)
        if lineage.interface and (updated := updated or self.updated.get(lineage.reference, ())):
            return replace(lineage, interface=lineage.interface.updating(updated))
        return lineage

    def _after(self, lineage: Lineage, version: Version) -> Lineage:
        if version.symbol.kind == "host" or version.dump.header.failed:
            return lineage
        if version.symbol.private and _INTERPROCEDURAL.search(version.dump.header.name):
            lineage = lineage.restarted(_SPECIALISED)
        try:
            llvm = version.dump.header.language == "llvm"
            lineage = _with_types(lineage, version) if llvm else self._with_ports(lineage, version)
        except (NotRunnableError, InvalidError):
            return lineage
        if lineage.reference or isinstance(code := self._built(version, lineage), Exception):
            return lineage
        buffers = (*code.inputs, *code.outputs) if isinstance(code, Module) else ()
        is_large = isinstance(code, Program) and work(code) > LARGE_TERMS
        is_large &= not (lineage.interface and lineage.interface.is_dispatch)
        return replace(lineage, reference=version, buffers=buffers, is_large=is_large)

    def _with_ports(self, lineage: Lineage, version: Version) -> Lineage:
        rebinds = any(each.only_rebinds(version.dump.header.name) for each in COMPILERS)
        if not rebinds and _must_continue(lineage, version):
            return lineage
        own, earlier = self.translator.interface(version), lineage.interface
        if own and earlier and version.previous and rebinds:
            before = self.translator.interface(version.previous)
            if before and (moved := earlier.moved(before, own)):
                return replace(lineage, interface=moved)
        if own and earlier and not own.continues(earlier):
            before = self.translator.interface(version.previous) if version.previous else None
            if before and lineage.reference and before.is_final:
                return lineage
            if before and lineage.reference and (packed := earlier.packed(before, own)):
                return replace(lineage, interface=packed[0], layouts=lineage.layouts + packed[1])
            if held := with_holders(earlier, own):
                return replace(lineage, interface=held)
            return replace(lineage.restarted(_NEW_INTERFACE), interface=own)
        # Earlier stages know more of the types, but may leave sizes open.
        if not earlier or (own and not lineage.reference and _is_open(earlier)):
            return replace(lineage, interface=own)
        return lineage

    def _build(self, version: Version, lineage: Lineage) -> Built:
        """A reference is an expression where it can be, so that NumPy vouches for it."""
        translator, interface = self.translator, lineage.interface
        try:
            if version.dump.header.language == "llvm":
                return translator.llvm_module(version, lineage.buffers)
            # A stage whose own interface cannot be read may not have the one that we know.
            translator.interface(version)
            if not interface:
                raise NotRunnableError("no earlier stage gives the types of its buffers")
            if lineage.layouts:
                return replace(translator.mlir_module(version, interface), layouts=lineage.layouts)
            is_graph = (
                not lineage.reference or lineage.is_large or translator.holds_graph_ops(version)
            )
            program = translator.program(version, interface) if is_graph else None
            try:
                code = program or translator.mlir_module(version, interface)
            except NotRunnableError as error:
                return translator.program(version, interface) or error.detached()
            is_slow = lineage.is_large and isinstance(code, Module) and code.seconds > SLOW_SECONDS
            return (is_slow and translator.program(version, interface, poisons=True)) or code
        except (NotRunnableError, InvalidError) as error:
            return error.detached()


def _size(built: Built) -> int:
    return max(len(built.text) if isinstance(built, Module) else 0, LEAST_BYTES)


def _must_continue(lineage: Lineage, version: Version) -> bool:
    """Whether it is sure to run on the same buffers, and so need not be parsed."""
    if not (lineage.reference and lineage.interface and version.previous):
        return False
    before, own = version.previous.symbol, version.symbol
    if own.ends_as_host and not own.private:
        return bool(types := _boundary(version)) and types == _boundary(version.previous)
    has_only_pointers = before.op == own.op == "llvm.func" and not own.detached
    return lineage.interface.is_dispatch and (before.final or has_only_pointers)


def _boundary(version: Version) -> list[str]:
    dump, symbol = version.definition
    lines = dump.lines(symbol.lines)
    return [found for each in COMPILERS for found in each.boundary("\n".join(lines).lstrip())]


def _is_open(interface: Interface) -> bool:
    return any(port.encoded or None in (port.offset, *port.sizes) for port in interface.ports)


def _with_types(lineage: Lineage, version: Version) -> Lineage:
    types = "" if version.partial else signature(version.dump.text, version.symbol.name)
    if types in ("", lineage.types):
        return lineage
    return replace(lineage.restarted(_NEW_INTERFACE), types=types)
