"""The source kernel, restated as IREE runs it: pack each operand, dispatch, unpack the result."""

from dataclasses import dataclass, replace

from kerneldbg.compilers.iree.failure.dispatch import Tiling
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Axis, Node, Read, Reduce, Var, cast, index, reads, walk
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Compute, Program, Tensor, axes_of

# Which of M, N and K the left operand, the right operand and the result have.
_LEFT, _RIGHT, _RESULT = (0, 2), (1, 2), (0, 1)


@dataclass(frozen=True)
class Packing:
    """The dispatch stands in for `result`, whose formula only says what each element needs."""

    program: Program
    operands: tuple[Tensor, ...]
    result: Tensor


def untiled(source: Program) -> Packing:
    """The operands are only copied, to wherever their bindings want them."""
    names, result = Names(source.names), source.results[0]
    read = dict.fromkeys(name for each in source.computes for name in each.operands)
    copies = {
        each.name: Compute(
            names.fresh(f"{each.name}_bound"),
            each.type,
            each.axes,
            each[(a.var for a in each.axes)],
        )
        for each in map(source.__getitem__, read)
        if each in source.inputs
    }

    def redirected(node: Node) -> Node:
        if isinstance(node, Read) and node.tensor in copies:
            return replace(node, tensor=copies[node.tensor].name)
        return node

    rest = source.transform(redirected).definitions
    program = Program((*source.inputs, *copies.values(), *rest), source.outputs)
    return Packing(program, tuple(copies.values()), program[result.name])


def tiled(source: Program, tiling: Tiling, formats: list[Format]) -> Packing:
    """`formats` are those of the dispatch's operands, which IREE swaps if N is narrow."""
    result = source.results[0]
    total = next((each for each in source.nodes() if isinstance(each, Reduce)), None)
    factors = reads(total) if total else []
    plain = all(isinstance(at, Var) for read in factors for at in read.indexes)
    if total and isinstance(result, Compute) and total in walk(result.body) and plain:
        for pair in (factors, factors[::-1]) if len(factors) == 2 else ():
            roles = _Roles.of(result, total, pair)
            if roles and roles.fit(tiling) and formats[:2] in ([], [each.type for each in pair]):
                return _packed(source, tiling, roles, pair)
    raise NotRunnableError("the sizes in the dispatch's name do not fit the source op")


@dataclass(frozen=True)
class _Roles:
    """A contraction's axes. A vector has no M or no N."""

    batch: tuple[Axis, ...]
    tiled: tuple[Axis, ...]

    @staticmethod
    def of(result: Compute, total: Reduce, pair: list[Read]) -> "_Roles | None":
        def only(left: bool, right: bool) -> tuple[Axis, ...]:
            return tuple(
                a for a in result.axes if [a.var in each.indexes for each in pair] == [left, right]
            )

        groups = only(True, False), only(False, True), total.axes
        if any(len(group) > 1 for group in groups):
            return None
        return _Roles(only(True, True), tuple(g[0] if g else Axis("", 0, 1) for g in groups))

    def fit(self, tiling: Tiling) -> bool:
        sizes = zip(self.tiled, tiling.counts, tiling.tile, strict=True)
        # IREE drops a batch of one.
        batch = [axis.extent for axis in self.batch if axis.extent > 1]
        covered = all(0 <= count * size - axis.extent < size for axis, count, size in sizes)
        return covered and batch == [each for each in tiling.batch if each > 1]


def _packed(source: Program, tiling: Tiling, roles: _Roles, pair: list[Read]) -> Packing:
    names, result = Names(source.names), source.results[0]
    batch = axes_of((axis.extent for axis in roles.batch), "b")
    outer, inner = axes_of(tiling.counts, "tile"), axes_of(tiling.tile, "in")
    spread: dict[Node, Node] = {a.var: b.var for a, b in zip(roles.batch, batch, strict=True)}
    slack: dict[Node, int] = {}
    for axis, tile, lane in zip(roles.tiled, outer, inner, strict=True):
        spread[axis.var] = lane.extent * tile.var + lane.var
        slack[axis.var] = tile.extent * lane.extent - axis.extent

    def axes(which: tuple[int, int]) -> tuple[Axis, ...]:
        return (*batch, *(outer[n] for n in which), *(inner[n] for n in which))

    def pack(read: Read, which: tuple[int, int]) -> Compute:
        indexes = tuple(spread[at] for at in read.indexes)
        padding = tuple(slack.get(at, 0) for at in read.indexes)
        body = Read(read.type, read.tensor, indexes, padding)
        return Compute(names.fresh(f"{read.tensor}_packed"), read.type, axes(which), body)

    operands = pack(pair[0], _LEFT), pack(pair[1], _RIGHT)
    left, right = (cast(each[(a.var for a in each.axes)], result.type) for each in operands)
    total = Reduce(result.type, "sum", (outer[2], inner[2]), left * right)
    product = Compute(names.fresh("mmt4d"), result.type, axes(_RESULT), total)
    # An axis that the source lacks has only position zero.
    places = [
        (a.var if a.name else index(0), size)
        for a, size in zip(roles.tiled[:2], tiling.tile, strict=False)
    ]
    tiles, lanes = [at // size for at, size in places], [at % size for at, size in places]
    body = product[[*(axis.var for axis in roles.batch), *tiles, *lanes]]
    unpacked = Compute(result.name, result.type, result.axes, body)
    program = Program((*source.inputs, *operands, product, unpacked), source.outputs)
    return Packing(program, operands, product)
