"""Walks a function's ops, and hands each to the translation that is registered for it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from kerneldbg import limits
from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.admission import TOO_DEEP
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.nodes import Const, Node
from kerneldbg.lower.llvm.builder import FunctionBuilder
from kerneldbg.mlir.operation import Block, Operation, spellings
from kerneldbg.mlir.types import UNKNOWN, Type
from kerneldbg.translate.faults import in_op
from kerneldbg.translate.graph.reader import readings
from kerneldbg.translate.running.emitter import Emitter
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.tiles import Tiles
from kerneldbg.translate.running.values import ZERO, Shaped, Value

Results = Value | Sequence[Value] | None
Translation = Callable[["Machine", Operation, list[Value]], Results]
# Called with the op, the name and the value of each result, at the place where it is computed.
Observer = Callable[["Machine", Operation, str, Value], None]

TRANSLATIONS: dict[str, Translation] = {}
_TERMINATORS = (
    ".yield",
    ".atomic_yield",
    ".return",
    "scf.condition",
    "scf.reduce",
    "llvm.unreachable",
)
BRANCHES = ("cf.br", "cf.cond_br", "cf.switch", "llvm.br", "llvm.cond_br", "llvm.switch")
TOO_LARGE = f"with its calls written out, the function is over the limit of {limits.OPS:,} ops"
# Stands for every op that has only a reading as a graph.
ANY = "*"


class MisfitError(InvalidError):
    """An op breaks its shape rule. Any other surprise on this route may be a gap of ours."""


def translates(*names: str) -> Callable[[Translation], Translation]:
    """Registers `function(machine, op, operands) -> results` for these ops."""

    def register(translation: Translation) -> Translation:
        assert not TRANSLATIONS.keys() & names, "an op has two translations"
        TRANSLATIONS.update(dict.fromkeys(names, translation))
        return translation

    return register


@functools.lru_cache(maxsize=1024)
def _keys(name: str) -> tuple[str, str]:
    """One that is registered for `dialect.*` takes the ops that have none of their own."""
    return name, f"{name.partition('.')[0]}.*"


def is_expressed(name: str) -> bool:
    """Whether this route has the op only by way of the op table."""
    return bool(readings().keys() & _keys(name)) and not TRANSLATIONS.keys() & _keys(name)


class Machine(Emitter):
    # One that writes none has to know which way each branch goes, and takes only that.
    writes_code = True

    def __init__(
        self,
        function: Operation,
        scope: Scope,
        observer: Observer | None = None,
        builder: FunctionBuilder | None = None,
    ) -> None:
        super().__init__(builder)
        self.function = function
        self.scope = scope
        self.builder.module.watched = scope.watched
        self._observer = observer
        # The values of the function that is being translated, by name.
        self.values: dict[str, Value] = {}
        # The ops that are being translated, outermost first.
        self.active: list[Operation] = []
        # The loop indexes of the innermost structured op, for `linalg.index`.
        self.indexes: Sequence[Node] = ()
        # What exists once in a run: globals by their symbol, bindings, workgroup ids.
        self.state: dict[str, Value] = {}
        # The functions and globals of the LLVM dialect that the module already has.
        self.linked = {function.symbol}
        # Whether it has outputs for what it prints.
        self.prints = False
        # Those of a large kernel, of which a run may leave some out.
        self.tiles: Tiles | None = None
        self._ops = 0

    def value(self, name: str) -> Value:
        if value := self.values.get(name):
            return value
        for spelling in spellings(name):
            if spelling in self.values:
                return self.values[spelling]
        raise NotRunnableError(f"{name} is not defined")

    def translation(self, operation: Operation) -> Translation:
        for key in [ANY] if is_expressed(operation.name) else _keys(operation.name):
            if key in TRANSLATIONS:
                return TRANSLATIONS[key]
        raise NotRunnableError("not an op that we can run")

    def run(self, block: Block, args: Sequence[Value] = ()) -> list[Value]:
        """Translates a block here, and gives the operands of its terminator."""
        for (name, declared), value in zip(block.arguments.items(), args, strict=True):
            self.values[name] = self._typed(value, declared)
        for operation in block.operations:
            self._ops += 1
            if self._ops > limits.OPS:
                raise NotRunnableError(TOO_LARGE)
            if len(self.active) > limits.NESTING:
                raise NotRunnableError(f"with its calls written out, it is {TOO_DEEP}")
            self.active.append(operation)
            ends = operation.name.endswith(_TERMINATORS) or operation.name in BRANCHES
            translation = None if ends else self.translation(operation)
            operands = [self.value(name) for name in operation.operands]
            if not translation:
                self.active.pop()
                return operands
            with self.builder.at(operation.line):
                self._define(operation, translation(self, operation, operands))
            self.active.pop()
        return []

    @contextlib.contextmanager
    def in_callee(self) -> Iterator[None]:
        """Encloses the body of another function, whose values have names of their own."""
        outer, self.values = self.values, {}
        yield
        self.values = outer

    def tile(self, loop: Operation | None) -> contextlib.AbstractContextManager[None]:
        """Encloses the body of a loop, each iteration of which may be a tile. One of ours is."""
        if self.tiles and (not loop or loop in self.tiles.steps):
            return self.when(self.tiles.chosen())
        return contextlib.nullcontext()

    def sum(self, loop: Operation) -> contextlib.AbstractContextManager[None]:
        """Encloses a loop, which a hollow tile may leave out."""
        if self.tiles and loop in self.tiles.sums:
            return self.when(self.tiles.summing())
        return contextlib.nullcontext()

    def region(self, operation: Operation, args: Sequence[Value] = (), n: int = 0) -> list[Value]:
        """Runs region `n` of an op, which has one block or none."""
        blocks = operation.regions[n] if n < len(operation.regions) else []
        if len(blocks) > 1:
            raise NotRunnableError("its region has several blocks")
        return self.run(blocks[0], args) if blocks else []

    def _define(self, operation: Operation, results: Results) -> None:
        values = [results] if isinstance(results, Node | Shaped) else results or []
        types = operation.result_types or [UNKNOWN] * len(values)
        for name, value, declared in zip(operation.results, values, types, strict=True):
            for spelling in spellings(name):
                # An earlier region may have used the name for another number of results.
                self.values.pop(spelling, None)
            self.values[name] = self._typed(value, declared)
            self._own(name, self.values[name])
            if self._observer:
                self._observer(self, operation, name, self.values[name])

    def _own(self, name: str, value: Value) -> None:
        """So that a traced run can say which element a store writes."""
        if isinstance(value, Shaped) and value.base not in self.owners and value.offset == ZERO:
            is_static = all(isinstance(each, Const) for each in value.sizes)
            if is_static and value.is_dense:
                self.owners[value.base] = Buffer(name, value.type, value.shape, "local")

    def _typed(self, value: Value, declared: Type) -> Value:
        """With what its type says of it. Types of custom forms are inferred, so may not apply."""
        if not isinstance(value, Shaped):
            return self.let(value)
        if value.resizable:
            return value
        mutable = declared.kind == "memref"
        if value.mutable != mutable and declared.kind in ("memref", "tensor", "vector"):
            value = replace(value, mutable=mutable)
        if all(isinstance(each, Const) for each in value.sizes):
            return value
        sizes = [self.let(each) for each in value.sizes]
        if declared.element and len(declared.shape) == value.rank:
            pairs = zip(sizes, declared.shape, strict=True)
            sizes = [size if n is None else Const(size.type, n) for size, n in pairs]
        return replace(value, sizes=tuple(sizes))

    def located(self, error: Exception) -> Exception:
        """`error`, with the op that was being translated."""
        culprit = self.active[-1] if self.active else self.function
        return in_op(error, culprit, self.function, isinstance(error, MisfitError))
