"""Writes out a program of expressions as plain loops, among other code."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.callees import Case, While
from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.nodes import (
    REDUCTIONS,
    Axis,
    Const,
    Node,
    Op,
    Read,
    Reduce,
    Var,
    cast,
    op,
    reads,
    select,
)
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Call, Callee, Compute, Constant, Program, Tensor
from kerneldbg.ops.positions import every, within
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.graph.reader import ASSUMED, GUARDED
from kerneldbg.translate.running.emitter import Emitter
from kerneldbg.translate.running.values import ZERO, Shaped

Point = Mapping[str, Node]


def run_program(code: Emitter, program: Program, args: Sequence[Shaped]) -> list[Shaped]:
    writer = _Writer(code, program)
    writer.views.update(zip((each.name for each in program.inputs), args, strict=True))
    for tensor in program.definitions:
        writer.views[tensor.name] = writer.tensor(tensor.spelled())
    return [writer.views[name] for name in program.outputs]


class _Writer:
    def __init__(self, code: Emitter, program: Program) -> None:
        self.views: dict[str, Shaped] = {}
        self._code, self._program = code, program
        self._calls: dict[object, list[Shaped]] = {}

    def tensor(self, tensor: Tensor) -> Shaped:
        match tensor:
            case Constant():
                return self._code.stored(tensor.type, tensor.array)
            case Compute(axes=axes, body=body):
                return self._code.tabulate(
                    tensor.type, tensor.shape, lambda at: self._value(body, _point(axes, at))
                )
            case Sort():
                return self._sorted(tensor)
        assert isinstance(tensor, Call), tensor
        if tensor.site not in self._calls:
            args = [self.views[name] for name in tensor.arguments]
            self._calls[tensor.site] = self._call(tensor.callee, args)
        return self._calls[tensor.site][tensor.result]

    def _value(self, node: Node, point: Point) -> Node:
        """Without origins, so that its code belongs to the line in hand."""
        code = self._code
        match node:
            case Var():
                return point[node.name]
            case Read():
                return self._read(node, [self._value(each, point) for each in node.indexes])
            case Reduce():
                code.store(total := code.variable(node.type), node.identity)
                with code.loops([axis.extent for axis in node.axes]) as at:
                    term = self._value(node.body, {**point, **_point(node.axes, at)})
                    code.store(total, op(REDUCTIONS[node.kind], total, term))
                return code.let(total)
            case Op(args=(test, value)) if node.name in (GUARDED, ASSUMED):
                holds, result = self._value(test, point), self._value(value, point)
                if node.name == GUARDED:
                    return code.let(select(holds, result, code.poison(node.type)))
                code.assume(holds)
                return result
            case Op(name="select", args=(test, *arms)) if is_static(test) and reads(node):
                # The arm that is not chosen may read out of bounds.
                chosen, holds = code.variable(node.type), self._value(test, point)
                for condition, arm in zip((holds, holds ^ True), arms, strict=True):
                    with code.when(condition):
                        code.store(chosen, self._value(arm, point))
                return code.let(chosen)
        children = tuple(self._value(each, point) for each in node.children)
        return code.let(replace(node.with_children(children), origin=0))

    def _read(self, read: Read, at: Sequence[Node]) -> Node:
        code, view = self._code, self.views[read.tensor]
        at = [
            each - axis.start
            for each, axis in zip(at, self._program[read.tensor].axes, strict=True)
        ]
        if not read.padding:
            return code.let(view[at])
        code.store(value := code.variable(read.type), Const(read.type, 0))
        pairs = zip(at, view.sizes, strict=True)
        with code.when(every([within(each, size) for each, size in pairs])):
            code.store(value, view[at])
        return code.let(value)

    def _sorted(self, sort: Sort) -> Shaped:
        """An element's place is the number of those that come before it."""
        assert sort.axis is not None
        code, result = self._code, self._code.allocate(sort.type, sort.shape)
        order = [*(n for n in range(result.rank) if n != sort.axis), sort.axis]
        source, keys = (self.views[n].axes(order) for n in (sort.source, sort.keys or sort.source))
        with code.loops(keys.sizes) as (*row, own):
            code.store(place := code.variable(INDEX), ZERO)
            with code.loop(0, keys.sizes[-1]) as other:
                ours, theirs = code.let(keys[[*row, own]]), code.let(keys[[*row, other]])
                stays = op("lt", other, own) & (_precedes(ours, theirs) ^ True)
                code.store(place, place + convert(_precedes(theirs, ours) | stays, INDEX, False))
            item = cast(own, sort.type) if sort.gives_indexes else source[[*row, own]]
            code.store(result.axes(order)[[*row, code.let(place)]], item)
        return result

    def _call(self, callee: Callee, args: list[Shaped]) -> list[Shaped]:
        code = self._code
        if isinstance(callee, While):
            carried = [code.clone(each) for each in args[: len(callee.body.outputs)]]
            args = [*carried, *args[len(carried) :]]
            with code.repeat() as proceed:
                proceed(code.let(run_program(code, callee.condition, args)[0][()]))
                # One carried value may become another, so all are read before any is written.
                following = [code.clone(each) for each in run_program(code, callee.body, args)]
                for source, target in zip(following, carried, strict=True):
                    code.copy(source, target)
            return carried
        if not isinstance(callee, Case):
            raise NotRunnableError("its region holds code that is no expression")
        results = [code.allocate(each.type, each.shape) for each in callee.branches[0].results]
        wanted, last = (
            code.let(convert(args[0][()], INDEX, args[0].type != BOOL)),
            len(callee.branches) - 1,
        )
        for number, branch in enumerate(callee.branches):
            beyond = op("lt", wanted, 0) | op("ge", wanted, last)
            with code.when(beyond if number == last else op("eq", wanted, number)):
                for source, target in zip(
                    run_program(code, branch, args[1:]), results, strict=True
                ):
                    code.copy(source, target)
        return results


def _point(axes: Sequence[Axis], at: Sequence[Node]) -> Point:
    return {
        axis.name: each + axis.start if axis.start else each
        for axis, each in zip(axes, at, strict=True)
    }


def _precedes(left: Node, right: Node) -> Node:
    """A NaN comes last."""
    if left.type == BOOL:
        return right & (left ^ True)
    return op("lt", left, right) | (op("eq", left, left) & op("ne", right, right))
