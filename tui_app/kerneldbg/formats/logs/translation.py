"""One version of a function as code to run, put together from the dumps that it depends on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg.caches import remembering
from kerneldbg.compilers import COMPILERS
from kerneldbg.errors import InputError, InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.formats.logs.elided import ElidedConstants, footprint
from kerneldbg.formats.logs.history import History
from kerneldbg.formats.logs.linking import Definition, needed
from kerneldbg.formats.logs.symbols import Symbol, alias_lines
from kerneldbg.formats.logs.versions import Version
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.llvm import model
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.parser import parse
from kerneldbg.mlir.tokens import ALIAS_WORD
from kerneldbg.mlir.verifier import first_fault
from kerneldbg.native.runner import Runner
from kerneldbg.translate.llvm import wrapper
from kerneldbg.translate.llvm.dumps import whole
from kerneldbg.translate.mlir_function import expanded, poisoned, to_graph, uses_unset
from kerneldbg.translate.opaque import has_compiled
from kerneldbg.translate.running.conventions import convention_of
from kerneldbg.translate.running.function import interface_of, module_for, with_poison
from kerneldbg.translate.running.interface import Interface
from kerneldbg.translate.running.machine import MisfitError, is_expressed
from kerneldbg.translate.running.scope import Scope

# A parsed line takes about a kilobyte.
KEPT_LINES = 4000
# The lines of a dump, and those that define each alias.
Split = tuple[list[str], dict[str, range]]


class Translator:
    """`read_on` indexes more of the log, and says whether there was any."""

    def __init__(self, options: ReadOptions, history: History, read_on: Callable[[], bool]) -> None:
        self._options, self._history, self._read_on = options, history, read_on
        self.constants = ElidedConstants()
        # Every function of a module is cut from the same dump.
        split = remembering(_split, lambda each: len(each[0]), KEPT_LINES)
        filled = partial(_parse, fill=self.constants.filled, split=split)
        self._parse = remembering(filled, lambda op: op.last_line - op.line + 1, KEPT_LINES)

    def function(self, version: Version) -> tuple[Operation, Scope]:
        """The parsed form of a function in MLIR, and what it calls and reads."""
        function = self._parse(*version.definition)
        try:
            needs = (*version.needs, *self.shown_later(version))
            symbols = [function, *(self._parse(*each) for each in needs)]
        except InvalidError as error:
            # Its line may lie in another dump.
            raise InvalidError(str(error)) from None
        return function, Scope(symbols, shapes=self._options.shapes_of(function))

    def shown_later(self, version: Version) -> list[Definition]:
        """Callees that no dump has shown yet stand as the first one to do so has them."""
        known = {each.name: each for each in (version.symbol, *(s for _, s in version.needs))}
        missing = [name for each in known.values() for name in each.uses if name not in known]
        if version.module or not missing:
            return []
        while not self._history.has_module_after(version.dump) and self._read_on():
            pass
        found = needed(missing, self._history.earliest)
        return [each for name, each in found.items() if name not in known]

    def interface(self, version: Version) -> Interface | None:
        return interface_of(*self.function(version))

    def _launched(self, version: Version, interface: Interface) -> tuple[Operation, Scope]:
        """With the number of workgroups, which a later dump may be the first to give."""
        function, scope = self.function(version)
        if any(each.needs_counts(function) for each in COMPILERS):
            while interface.is_dispatch and not version.function.counts and self._read_on():
                pass
            scope = replace(scope, workgroups=version.function.counts_at(version.dump))
        return function, scope

    def with_poison(
        self,
        version: Version,
        interface: Interface,
        certain: bool = False,
        runner: Runner | None = None,
    ) -> Module | None:
        return with_poison(*self._launched(version, interface), interface, certain, runner)

    def mlir_module(self, version: Version, interface: Interface) -> Module:
        try:
            return module_for(*self._launched(version, interface), interface)
        except InvalidError as error:
            raise _placed(error, version) from None

    def holds_graph_ops(self, version: Version) -> bool:
        """Those run far faster as an expression than op by op."""
        function, scope = self.function(version)
        return any(is_expressed(op.name) for op in scope.reached(function))

    def graph(self, version: Version, interface: Interface) -> Graph:
        function, scope = self.function(version)
        if convention := convention_of(function, interface):
            return convention.read(function, scope.symbols)
        return to_graph(function, scope.shapes, scope.symbols)

    def program(
        self, version: Version, interface: Interface, poisons: bool = False
    ) -> Program | None:
        """The function as an expression, if it is one, and has the very buffers of `interface`.

        It `poisons` what was never set, as a run op by op does, or else has to set all it reads.
        """
        try:
            graph = self.graph(version, interface)
            program = expanded(graph, self.function(version)[0])
            ours = [[(t.type, t.shape) for t in each] for each in (program.inputs, program.results)]
            theirs = [
                [(each.type, each.shape) for each in interface.buffers if each.role == role]
                for role in ("input", "output")
            ]
            program = poisoned(program) if poisons else program
            # An expression takes what was never set as zero, which no later stage need keep.
            defined = (poisons and not program.calls) or not uses_unset(program)
            return program if ours == theirs and defined and not has_compiled(graph) else None
        except KerneldbgError as error:
            # Tracing makes the checks that a run op by op would, which may take too long to have.
            if isinstance(error, InvalidError) and isinstance(error.__cause__, MisfitError):
                raise _placed(error, version) from None
            return None

    def llvm_module(self, version: Version, like: Sequence[Buffer]) -> Module:
        if not (module := whole_module(version)):
            raise NotRunnableError(
                "it shows a loop that cannot be put back in its function; "
                "-print-module-scope prints all"
            )
        return wrapper.module_for(module, version.symbol.name, self._options.arguments, like)


def _placed(error: InvalidError, version: Version) -> InvalidError:
    lines = tuple(version.symbol.lines.start + each for each in error.lines)
    return InvalidError(str(error), () if version.printed else lines)


def elided_footprint(version: Version) -> object:
    """It differs between two versions if an elided constant may have been folded between them."""
    shown = [version.definition, *version.needs]
    return footprint("\n".join(_text(*e) for e in shown), [_parse(*each) for each in shown])


def _split(dump: Dump) -> Split:
    return (text := dump.text).split("\n"), dict(alias_lines(text))


def _text(dump: Dump, symbol: Symbol, split: Callable[[Dump], Split] = _split) -> str:
    """The definition and the aliases that it uses, on the lines that they have in the dump."""
    lines, aliases = split(dump)
    texts, waiting = {}, [symbol.lines]
    while waiting:
        if (span := waiting.pop()) not in texts and span.start <= symbol.lines.start:
            text = texts[span] = "\n".join(lines[span.start : span.stop])
            words = {*ALIAS_WORD.findall(text)} if aliases else ()
            waiting += [aliases[word] for word in words if word in aliases]
    pieces, line = [], 0
    for span in sorted(texts, key=lambda each: each.start):
        pieces += ["\n" * (span.start - line), texts[span]]
        line = span.stop - 1
    return "".join(pieces)


def _parse(
    dump: Dump,
    symbol: Symbol,
    fill: Callable[[str], str] = str,
    split: Callable[[Dump], Split] = _split,
) -> Operation:
    first = dump.line + symbol.lines.start
    try:
        operations = parse(fill(_text(dump, symbol, split)), dump.line)
    except InputError as error:
        raise NotRunnableError(f"it cannot be read: {error}") from None
    if not (found := next((each for each in walk(operations) if each.line == first), None)):
        raise NotRunnableError(f"line {first}: @{symbol.name} cannot be read")
    if fault := first_fault(found, dump.line):
        raise fault
    return found


def whole_module(version: Version) -> model.Module | None:
    loops = []
    while version.partial and version.previous:
        loops.append(version.dump)
        version = version.previous
    dumps = {version.dump, *(dump for dump, _ in version.needs), *filter(None, [version.module])}
    module = None
    for dump in sorted(dumps, key=lambda each: each.place.start):
        module = whole(dump.text, module) or module
    for dump in reversed(loops):
        module = module and whole(dump.text, module, version.symbol.name)
    return module
