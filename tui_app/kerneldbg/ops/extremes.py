"""Argmax and argmin, which a graph spells as a reduction of values together with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.ir.nodes import Axis, Node, Op, op, select
from kerneldbg.ir.numbers import BOOL
from kerneldbg.ops.expansion import Expansion
from kerneldbg.ops.totals import at_number, identity, is_free, number, total
from kerneldbg.ops.views import View, position_of


@dataclass(frozen=True)
class Extreme:
    """The first NaN wins, and a tie goes to the least label."""

    combiner: str
    value: Node
    label: Node

    @staticmethod
    def of(running: Sequence[Node], updates: Sequence[Node]) -> "Extreme | None":
        match updates:
            case [Op(name="select", args=(_, _, value)), Op(name="select", args=(_, _, label))]:
                best, place = running
            case _:
                return None
        if not is_free(value, label) or BOOL in (value.type, label.type) or label.type.is_float:
            return None
        for beats, combiner in (("gt", "max"), ("lt", "min")):
            stays = op(beats, best, value) | op("ne", best, best)
            wins = stays | (op("eq", best, value) & op("lt", place, label))
            if list(updates) == [select(stays, best, value), select(wins, place, label)]:
                return Extreme(combiner, value, label)
        return None

    def express(
        self, into: Expansion, axes: Sequence[Axis], over: Sequence[Axis], initial: Sequence[Node]
    ) -> list[View]:
        value, label, (start, start_label) = self.value, self.label, initial

        def stored(role: str, body: Node) -> Node:
            return into.stored(View.over(axes, body), into.fresh(role)).at(position_of(axes))

        def among(combiner: str, test: Node, term: Node) -> Node:
            return total(combiner, over, select(test, term, identity(combiner, term)))

        peak = total(self.combiner, over, value)
        is_neutral = start == identity(self.combiner, value)
        peak = stored("peak", peak if is_neutral else op(self.combiner, start, peak))
        attains = op("eq", value, peak)
        own = select(op("eq", start, peak), start_label, identity("min", label))
        place = op("min", own, among("min", attains, label))
        if value.type.is_float:
            first_nan = stored("nan", among("min", op("ne", value, value), number(over)))
            of_nan = at_number(label, over, first_nan)
            if not is_neutral:
                of_nan = select(op("ne", start, start), start_label, of_nan)
            place = select(op("ne", peak, peak), of_nan, place)
            # Of two zeros the later stays, whatever its sign.
            last = stored("last", among("max", attains, number(over)))
            peak = select(op("ge", last, 0), at_number(value, over, last), peak)
        return [View.over(axes, peak), View.over(axes, place)]
