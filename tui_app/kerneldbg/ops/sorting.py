"""The operators that put elements in order."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.ir import ordering
from kerneldbg.ir.graph import Graph, TensorType
from kerneldbg.ir.nodes import Axis, Const, Node, Op, cast, op, select, substitute, variables
from kerneldbg.ir.numbers import BOOL, F32, I32, I64, Format, integer
from kerneldbg.ir.program import axes_of
from kerneldbg.ops.expansion import Expansion, Operator, call_region
from kerneldbg.ops.reductions import require_comparator
from kerneldbg.ops.shape_rules import require, require_axes, require_same
from kerneldbg.ops.totals import total
from kerneldbg.ops.views import View, applied, parameters, position_of


def total_order(value: Node) -> Node:
    """An integer that orders floats as -NaN < -inf < -0 < +0 < inf < NaN. Others are their own."""
    if not value.type.is_float:
        return value
    bits = cast(value, integer(value.type.bits, value.type.is_signed), "bitcast")
    return select(op("lt", bits, 0), bits ^ bits.type.largest, bits)


def _key(value: Node, descending: bool) -> Node:
    value = cast(value, I32) if value.type == BOOL else value
    if not descending:
        return value
    if value.type.is_float:
        return op("neg", value if value.type.is_signed else cast(value, F32))
    return value ^ (-1 if value.type.kind == "signed" else value.type.largest)


def _keys(less: Node, ours: Sequence[Node], theirs: Sequence[Node]) -> list[Node] | None:
    """The formulas of `ours` that a comparator goes by, if it compares such in turn."""
    mirror = {
        name: own for own, other in zip(ours, theirs, strict=True) for name in variables(other)
    }
    match less:
        case Op(name="lt" | "gt", args=args):
            for (own, other), descends in ((args, "gt"), (args[::-1], "lt")):
                is_apart = variables(own).isdisjoint(mirror) and variables(other) <= mirror.keys()
                if is_apart and substitute(other, mirror) == own:
                    return [_key(own, less.name == descends)]
        case Op(name="or", args=(Op(args=pair) as first, Op(name="and", args=(tie, rest)))):
            if isinstance(tie, Op) and (tie.name, tie.args) == ("eq", pair):
                major, minor = _keys(first, ours, theirs), _keys(rest, ours, theirs)
                return major + minor if major and minor else None
    return None


def _by_key(into: Expansion, item: View, key: View, axis: int, name: str) -> View:
    source, keys = into.stored(item).name, "" if key is item else into.stored(key).name
    return into.add(
        ordering.Sort(name, item.type, axes_of(item.shape), source, "sort", axis, 0, keys)
    )


@dataclass(frozen=True)
class Sort(Operator):
    """Sorts the operands together along `axis`. Equal elements keep their order.

    The comparator takes two elements of each operand in turn, and says whether the first is less.
    """

    axis: int
    comparator: Graph

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        require(operands, "it needs an operand")
        require_same("operands' shapes", (each.shape for each in operands))
        require_axes([self.axis], operands[0].rank)
        require_comparator(self.comparator, operands)
        return [each.tensor_type for each in operands]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        formals = parameters(*(each.type for each in self.comparator.inputs))
        [less] = call_region(self.comparator, *formals)
        axes = axes_of(operands[0].shape)
        twice = [each.at(position_of(axes)) for each in operands for _ in range(2)]
        formulas = _keys(less, formals[::2], formals[1::2])
        bodies = [applied(f, twice) for f in formulas] if formulas else [self._rank(less, operands)]
        same = dict(zip(twice[::2], operands, strict=True))
        keys = [same.get(b) or into.stored(View.over(axes, b), into.fresh("key")) for b in bodies]
        # The least significant key goes first, and each later sort keeps its order among equals.
        items = list(operands)
        while len(keys) > 1:
            key = keys.pop()
            moved = {
                id(each): _by_key(into, each, key, self.axis, into.fresh("sorted"))
                for each in {id(each): each for each in (*items, *keys)}.values()
            }
            items, keys = ([moved[id(each)] for each in views] for views in (items, keys))
        named = zip(items, into.results, strict=True)
        return [_by_key(into, item, keys[0], self.axis, result.name) for item, result in named]

    def _rank(self, less: Node, operands: Sequence[View]) -> Node:
        """How many elements go before this one."""
        here, rival = (
            position_of(axes_of(operands[0].shape)),
            Axis("k", 0, operands[0].shape[self.axis]),
        )
        there = [*here[: self.axis], rival.var, *here[self.axis + 1 :]]
        leads, follows = (
            applied(less, [each.at(at) for each in operands for at in pair])
            for pair in ((there, here), (here, there))
        )
        is_before = select(op("lt", rival.var, here[self.axis]), leads | (follows ^ True), leads)
        return total("add", [rival], select(is_before, Const(I64, 1), 0))


@dataclass(frozen=True)
class TopK(Operator):
    """The `k` largest or smallest elements along `axis`, and their indexes. Ties go to the first.

    Floats are in IEEE 754's total order.
    """

    k: int
    axis: int
    largest: bool = True
    index_type: Format = I32
    arity = 1

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        [source] = operands
        require_axes([self.axis], source.rank)
        length = source.shape[self.axis]
        require(0 <= self.k <= length, f"it cannot take {self.k} of {length} elements")
        shape = (*source.shape[: self.axis], self.k, *source.shape[self.axis + 1 :])
        return [TensorType(source.type, shape), TensorType(self.index_type, shape)]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        [source], shape = operands, into.results[0].shape
        key = View.tabulate(source.shape, lambda at: _key(total_order(source.at(at)), self.largest))
        key = into.stored(key, into.fresh("key"))
        values = _by_key(into, source, key, self.axis, into.fresh("sorted"))
        name = into.fresh("order")
        order = into.add(ordering.Sort(name, I64, key.axes, key.name, "argsort", self.axis))
        indexes = View.tabulate(shape, lambda at: cast(order.at(at), self.index_type))
        return [View.tabulate(shape, values.at), indexes]
