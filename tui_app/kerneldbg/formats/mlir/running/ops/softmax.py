"""`linalg.softmax`, which no indexing maps describe."""

import math

from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.running.bindings import number
from kerneldbg.formats.mlir.running.machine import Machine, Results, translates
from kerneldbg.formats.mlir.running.values import Value, shaped
from kerneldbg.ir.nodes import Const, op


@translates("linalg.softmax")
def _softmax(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    """As MLIR decomposes it: exp(x - max), over the sum of those."""
    source, out = map(shaped, args)
    result = out if out.mutable else machine.allocate(source.type, source.sizes)
    axis = number(operation, "dimension")
    order = [*(each for each in range(source.rank) if each != axis), axis]
    rows, powers = source.axes(order), result.axes(order)
    largest, total = machine.variable(source.type), machine.variable(source.type)
    with machine.loops(rows.sizes[:-1]) as row:
        machine.store(largest, Const(source.type, -math.inf))
        machine.store(total, Const(source.type, 0))
        with machine.loop(0, rows.sizes[-1]) as n:
            machine.store(largest, op("fmax", largest, rows[*row, n]))
        with machine.loop(0, rows.sizes[-1]) as n:
            machine.store(powers[*row, n], op("exp", rows[*row, n] - largest))
            machine.store(total, total + powers[*row, n])
        with machine.loop(0, rows.sizes[-1]) as n:
            machine.store(powers[*row, n], op("div", powers[*row, n], total))
    return None if out.mutable else result
