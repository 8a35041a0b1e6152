"""`linalg.generic` and the named ops that stand for one."""

import math
from functools import partial

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Axis, op
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops import Broadcast, Reduce, Structured, parameter, scalar_region
from kerneldbg.translate.graph.bodies import Body
from kerneldbg.translate.graph.reader import Reader, Results, reads
from kerneldbg.translate.structure import STRUCTURED, Structure, structure


@reads(*STRUCTURED)
def _structured(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    form = structure(operation, [each.rank for each in operands])
    extents = form.extents([each.shape for each in operands])
    loops = [Axis(name, 0, size) for name, size in zip(_loop_names(form), extents, strict=True)]
    maps = tuple(tuple(each([loop.var for loop in loops])) for each in form.maps)
    elements = [parameter(number, each.type) for number, each in enumerate(operands)]
    body = Body(reader, loops, operands)
    updates = [form.body(*elements)] if form.body else body.of(operation, elements)
    return reader.builder.add_all(Structured(tuple(loops), maps, tuple(updates)), *body.operands)


@reads("linalg.softmax")
def _softmax(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    """As MLIR decomposes it: exp(x - max), over the sum of those."""
    builder, source, axis = reader.builder, operands[0], operation.number("dimension")
    others = tuple(each for each in range(source.rank) if each != axis)

    def along(name: str, identity: float, rows: Value) -> Value:
        region = scalar_region(partial(op, name), rows.type, rows.type)
        total = builder.add(Reduce((axis,), region), rows, builder.splat(rows.type, identity))
        return builder.add(Broadcast(rows.shape, others), total)

    most = along("max", -math.inf, source)
    powers = builder.elementwise(lambda x, top: op("exp", x - top), source, most)
    return builder.elementwise(partial(op, "div"), powers, along("add", 0, powers))


def _loop_names(form: Structure) -> list[str]:
    plain = all((name[0].isalpha() and name[1:].isdigit()) or len(name) == 1 for name in form.loops)
    usable = plain and len(set(form.loops)) == len(form.loops) and "$" not in form.loops
    return list(form.loops) if usable else [f"d{number}" for number in range(len(form.loops))]
