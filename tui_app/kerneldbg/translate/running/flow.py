"""Which values each value of a function is made from, through regions, branches and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from kerneldbg.mlir.operation import Block, Operation, spellings, walk
from kerneldbg.mlir.types import UNKNOWN, Type
from kerneldbg.translate.running.scope import Scope

_LOOPS = ("scf.for", "scf.forall", "scf.parallel", "scf.while", "affine.for", "affine.parallel")
_MEASURES = ("memref.dim", "memref.rank", "tensor.dim", "tensor.rank")


@dataclass(eq=False, slots=True)
class Definition:
    """An SSA value. The argument of a block has no `maker`."""

    type: Type
    maker: Operation | None = None
    # Each op that takes it, and as which operand, in the order of the text.
    uses: list[tuple[Operation, int]] = field(default_factory=list, repr=False)
    sources: list[Definition] = field(default_factory=list, repr=False)
    feeds: list[Definition] = field(default_factory=list, repr=False)


def reachable(
    starts: Iterable[Definition], step: Callable[[Definition], Iterable[Definition]]
) -> set[Definition]:
    found = set(pending := list(starts))
    while pending:
        pending += (new := set(step(pending.pop())) - found)
        found |= new
    return found


class Flow:
    """Of a function and all that it calls. In doubt, a value is taken to feed another."""

    def __init__(self, function: Operation, scope: Scope) -> None:
        self.scope = scope
        self.operands: dict[Operation, list[Definition]] = {}
        self.results: dict[Operation, list[Definition]] = {}
        self.block_of: dict[Operation, Block] = {}
        self.arguments: dict[Block, list[Definition]] = {}
        for each in scope.reached(function):
            if each.is_function:
                self._define(each, {})
        for op in self.operands:
            self._connect(op)
        self.parameters = self.arguments[function.body] if function.body else []

    def close(self) -> None:
        """Breaks its cycles, which would otherwise keep the garbage collector busy."""
        for values in (*self.results.values(), *self.arguments.values()):
            for each in values:
                each.sources.clear()
                each.feeds.clear()

    def _define(self, owner: Operation, outer: dict[str, Definition]) -> None:
        for region in owner.regions:
            names, blocks = dict(outer), {block.label: block for block in region}
            for block in region:
                self.arguments[block] = [*map(Definition, block.arguments.values())]
                names.update(zip(block.arguments, self.arguments[block], strict=True))
                for op in block.operations:
                    types = op.result_types or [UNKNOWN] * len(op.results)
                    self.results[op] = [Definition(each, op) for each in types]
                    self.block_of[op] = block
                    names.update(zip(op.results, self.results[op], strict=False))
            for op in (op for block in region for op in block.operations):
                self.operands[op] = [
                    names.get(name) or _otherwise_spelled(name, names) for name in op.operands
                ]
                for position, operand in enumerate(self.operands[op]):
                    operand.uses.append((op, position))
                if op.regions:
                    self._define(op, names)
                if op.successors:
                    self._branch(op, [blocks[each] for each in op.successors if each in blocks])

    def _branch(self, op: Operation, targets: Sequence[Block]) -> None:
        """The values that it passes are its last operands."""
        taken = [argument for block in targets for argument in self.arguments[block]]
        for source, argument in zip(self.operands[op][::-1], taken[::-1], strict=False):
            _feed([source], argument)

    def _connect(self, op: Operation) -> None:
        given = [] if op.name in _MEASURES else self.operands[op]
        if op.callee and (callee := self.scope.find(op.callee)) and callee.body:
            for source, parameter in zip(given, self.arguments[callee.body], strict=False):
                _feed([source], parameter)
            given = self._yielded(callee)
        elif op.regions:
            given = [*given, *self._yielded(op)]
        for result in self.results[op]:
            _feed(given, result)
        for region in filter(None, op.regions):
            for argument in self.arguments[region[0]]:
                # A counter owes nothing to the tensors and sums that its loop carries.
                is_counter = op.name in _LOOPS and argument.type.kind in ("index", "i32", "i64")
                alike = (each for each in given if each.type in (argument.type, UNKNOWN))
                _feed(alike if is_counter else given, argument)

    def _yielded(self, owner: Operation) -> list[Definition]:
        blocks = (block for region in owner.regions for block in region if block.operations)
        ends = (block.operations[-1] for block in blocks)
        # That of a parallel loop holds the ops that make its results.
        giving = walk([end for end in ends if not end.successors])
        return [each for op in giving for each in self.operands[op]]


def _otherwise_spelled(name: str, names: dict[str, Definition]) -> Definition:
    return next((names[each] for each in spellings(name) if each in names), Definition(UNKNOWN))


def _feed(sources: Iterable[Definition], target: Definition) -> None:
    for source in sources:
        source.feeds.append(target)
        target.sources.append(source)
