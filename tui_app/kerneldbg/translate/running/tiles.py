"""Lets a run of a large kernel leave out most of its tiles, whose elements then stay poisoned.

A tile is an iteration of the innermost loop that moves over an output and has a sum inside, or a
few results of a structured sum. That is a guess, so no difference counts until all have run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerneldbg.ir.nodes import Node, index, op, select
from kerneldbg.ir.numbers import INDEX
from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.mlir.operation import Block, Operation, walk
from kerneldbg.native.protocol import TILES, Tiling
from kerneldbg.translate.running.emitter import Emitter
from kerneldbg.translate.running.values import ONE, ZERO, Shaped
from kerneldbg.translate.structure import CONTRACTIONS, QUANTISED, STRUCTURED, WINDOWS

_LOOPS = ("scf.for", "scf.forall", "affine.for")
# The first operand of these is a value, and the rest say where it goes.
_WRITES = (".store", ".transfer_write", "insert_slice", ".copy", "store_to_buffer")
# Any operand of these may say so. A scatter's region yields a position.
_SCATTERS = (".maskedstore", ".scatter", "linalg_ext.yield")
_ADDRESSING = (
    "arith.", "index.", "affine.apply", "affine.min", "affine.max", "affine.linearize",
    "affine.delinearize", "memref.subview", "vector.broadcast", "vector.shape_cast",
)  # fmt: skip
_COMBINING = (
    "arith.add", "arith.max", "arith.min", "math.fma", "vector.fma", "vector.contract",
    "vector.outerproduct", "vector.reduction", "vector.multi_reduction",
)  # fmt: skip
_SUMS = {f"linalg.{name}" for name in (*CONTRACTIONS, *WINDOWS, *QUANTISED, "reduce", "contract")}


class Tiles:
    """They are numbered as they come. `TILES` says which run."""

    def __init__(self, code: Emitter, function: Operation | None) -> None:
        """Without a function, the caller marks them."""
        self._code = code
        leaves = [*_leaves(_nested(function.regions[0]))] if function else []
        # Each op whose iterations are tiles. One that is a branch has the step of its counter.
        self.steps = {each.owner: each.step for each in leaves}
        # The loops that make the sums of a tile.
        self.sums = {each.owner for leaf in leaves for each in _sums(leaf.body)}
        everything = ", ".join(f"i64 {each}" for each in (*Tiling(), 0))
        code.builder.module.declarations[f"@{TILES} = global [5 x i64] [{everything}]"] = None
        fields = Shaped.dense(INDEX, code.base(llvm.Value("ptr", f"@{TILES}")), [5])
        self._stride, self._last, self._hollow, self._leading, self._count = (
            fields[[index(n)]] for n in range(5)
        )
        self._next = code.variable(INDEX)
        code.store(self._count, ZERO)
        code.store(self._next, ZERO)

    def summing(self) -> Node:
        return self._code.let(op("eq", self._hollow, ZERO))

    def chosen(self) -> Node:
        """Whether the tile that comes now is to run."""
        code = self._code
        number, due = code.let(self._count), code.let(self._next)
        is_due = code.let(op("eq", number, due))
        code.store(self._next, select(is_due, due + self._stride, due))
        code.store(self._count, number + ONE)
        return code.let(is_due | op("eq", number, self._last) | op("lt", number, self._leading))


@dataclass(frozen=True)
class _Item:
    """An op, or a loop. A loop of branches goes by the branch that enters its body."""

    owner: Operation
    counters: Sequence[str] = ()
    body: Sequence[_Item] = ()
    step: str = ""

    def all(self) -> Iterator[_Item]:
        yield self
        for each in self.body:
            yield from each.all()

    @property
    def moves(self) -> bool:
        """Whether it is a loop whose counter decides where something is written."""
        moved = set(self.counters)
        for each in (each.owner for each in self.all()) if moved else ():
            if each.name.startswith(_ADDRESSING) and moved.intersection(each.operands):
                moved.update(each.results)
            if moved.intersection(each.operands[_target(each.name)]):
                return True
        return False

    @property
    def combines(self) -> bool:
        on_data = all(each.kind != "index" for each in self.owner.result_types)
        return self.is_structured_sum or (on_data and self.owner.name.startswith(_COMBINING))

    @property
    def is_structured_sum(self) -> bool:
        iterators = str(self.owner.attributes.get("iterator_types", ""))
        return self.owner.name in _SUMS or "reduction" in iterators


def _target(name: str) -> slice:
    """The operands that say where an op writes."""
    if name in STRUCTURED:
        return slice(-1, None)
    if name.endswith(_SCATTERS):
        return slice(None)
    return slice(1, None) if name.endswith(_WRITES) else slice(0)


def _nested(blocks: Sequence[Block]) -> list[_Item]:
    """Lowering leaves the blocks of a loop together, between its test and its branch back."""
    items: list[_Item] = []
    number = 0
    while number < len(blocks):
        block, number = blocks[number], number + 1
        ends = [
            n
            for n in range(number, len(blocks))
            if block.label in blocks[n].operations[-1].successors
        ]
        if not ends:
            items += map(_item, block.operations)
            continue
        body, number = blocks[number : ends[-1] + 1], ends[-1] + 1
        counters = [*block.arguments][:1]
        items.append(_Item(block.operations[-1], counters, _nested(body), _step(block, body[-1])))
    return items


def _item(operation: Operation) -> _Item:
    is_loop = operation.name in _LOOPS and operation.body
    arguments = operation.body.arguments if is_loop and operation.body else {}
    counters = [
        name for n, name in enumerate(arguments) if not n or arguments[name].kind == "index"
    ]
    return _Item(operation, counters, [e for each in operation.regions for e in _nested(each)])


def _step(test: Block, last: Block) -> str:
    """What is added to the counter, where that is all that the loop carries."""
    for each in walk(last.operations):
        is_next = each.name == "arith.addi" and each.results == last.operations[-1].operands
        if is_next and each.operands[:1] == [*test.arguments]:
            return each.operands[1]
    return ""


def _leaves(items: Sequence[_Item]) -> Iterator[_Item]:
    for item in items:
        if item.moves:
            inner = [*_leaves(item.body)]
            is_leaf = not any(each.counters for each in inner) and any(_sums(item.body))
            yield from [item] if is_leaf else inner
        elif item.is_structured_sum:
            yield item
        elif not item.counters:
            yield from _leaves(item.body)


def _sums(items: Sequence[_Item]) -> Iterator[_Item]:
    """The outermost loops that stay in one place, and do more than copy."""
    for item in items:
        is_sum = item.counters and not item.moves and any(each.combines for each in item.all())
        yield from [item] if is_sum else _sums(item.body)
