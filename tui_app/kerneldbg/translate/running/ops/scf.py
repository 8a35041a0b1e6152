"""Structured control flow. Parallel loops run their iterations in order."""

import contextlib
from collections.abc import Iterator, Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, Node, op
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.in_place import may_overwrite
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.operands import listed, mixed
from kerneldbg.translate.running.slots import Slots
from kerneldbg.translate.running.values import ONE, ZERO, Value, scalar, shaped
from kerneldbg.translate.windows import integers


def counted(
    machine: Machine, operation: Operation, bounds: Sequence[Node], initial: Sequence[Value]
) -> Results:
    """A loop from a start to a stop by a step, which carries values."""
    signed = "unsigned" not in operation.pieces and "unsignedCmp" not in operation.attributes
    carried = Slots(machine)
    if initial and may_overwrite(machine, operation, initial[-1]):
        carried.adopt(shaped(initial[-1]))
    carried.write(initial)
    start, stop, step = (machine.let(convert(each, INDEX, signed)) for each in bounds)
    # With their top bits flipped, unsigned numbers are in the order of signed ones.
    flips = not signed and min(machine.bounds(each)[0] for each in (start, stop)) < 0

    def ordered(value: Node) -> Node:
        return value ^ INDEX.lowest if flips else value

    with (
        machine.sum(operation),
        machine.loop(ordered(start), ordered(stop), step) as counter,
        machine.tile(operation),
    ):
        arguments = [convert(ordered(counter), bounds[0].type), *carried.read()]
        carried.write(machine.region(operation, arguments))
    return carried.read()


def choose(machine: Machine, operation: Operation, arms: Sequence[tuple[Node, int]]) -> Results:
    """Each arm is a condition and the number of a region. Exactly one condition holds."""
    results = Slots(machine)
    for condition, number in arms:
        with machine.when(condition):
            results.write(machine.region(operation, (), number))
    return results.read()


@translates("scf.for")
def _for(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    return counted(machine, operation, [*map(scalar, args[:3])], args[3:])


@translates("scf.if")
def _if(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    return choose(machine, operation, [(scalar(args[0]), 0), (scalar(args[0]) ^ True, 1)])


@translates("scf.index_switch")
def _switch(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    """The default region is written last, but comes first in generic form."""
    pairs = zip(operation.pieces, operation.pieces[1:], strict=False)
    cases = integers(operation, "cases") or [int(str(n)) for word, n in pairs if word == "case"]
    first_case, default_region = (1, 0) if operation.generic else (0, len(cases))
    arms = [(op("eq", scalar(args[0]), case), n) for n, case in enumerate(cases, first_case)]
    default: Node = Const(BOOL, True)
    for condition, _ in arms:
        default &= condition ^ True
    return choose(machine, operation, [*arms, (default, default_region)])


@translates("scf.while")
def _while(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    carried, passed = Slots(machine), Slots(machine)
    carried.write(args)
    with machine.repeat() as proceed:
        condition, *values = machine.region(operation, carried.read())
        passed.write(values)
        proceed(scalar(condition))
        carried.write(machine.region(operation, passed.read(), 1))
    return passed.read()


@translates("scf.execute_region", "memref.alloca_scope")
def _region(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    return run_body(machine, operation, ())


@contextlib.contextmanager
def grid(machine: Machine, bounds: Sequence[Sequence[Node]]) -> Iterator[list[Node]]:
    with contextlib.ExitStack() as nest:
        yield [nest.enter_context(machine.loop(*each)) for each in zip(*bounds, strict=True)]


@translates("scf.forall")
def _forall(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    if operation.generic:
        dynamic, names = iter(args), ("LowerBound", "UpperBound", "Step")
        bounds = [mixed(integers(operation, f"static{name}"), dynamic) for name in names]
    elif stops := listed(machine, operation.clause("in")):
        bounds = [[ZERO] * len(stops), stops, [ONE] * len(stops)]
    else:
        bounds = [listed(machine, operation.clause(word)) for word in ("=", "to", "step")]
    shared = [
        each if may_overwrite(machine, operation, each) else machine.clone(shaped(each))
        for each in args[len(args) - len(operation.results) :]
    ]
    with grid(machine, bounds) as ids, machine.tile(operation):
        machine.region(operation, [*ids, *shared])
    return shared


@translates("scf.forall.in_parallel")
def _in_parallel(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    return machine.region(operation)


@translates("scf.parallel")
def _parallel(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    body = operation.regions[0][0]
    rank = len(body.arguments)
    end = body.operations[-1]
    if len(end.regions) != len(operation.results):
        raise NotRunnableError("its results do not come from one scf.reduce")
    totals = Slots(machine)
    totals.write(args[3 * rank :])
    bounds = [[*map(scalar, args[n * rank : (n + 1) * rank])] for n in range(3)]
    with grid(machine, bounds) as ids:
        pairs = zip(totals.read(), machine.region(operation, ids), strict=True)
        totals.write([machine.region(end, pair, n)[0] for n, pair in enumerate(pairs)])
    return totals.read()
