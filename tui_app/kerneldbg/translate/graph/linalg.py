"""`linalg.generic` and the named ops that stand for one."""

from kerneldbg.ir.graph import Value
from kerneldbg.ir.nodes import Axis
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops import Structured, parameter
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


def _loop_names(form: Structure) -> list[str]:
    plain = all((name[0].isalpha() and name[1:].isdigit()) or len(name) == 1 for name in form.loops)
    usable = plain and len(set(form.loops)) == len(form.loops) and "$" not in form.loops
    return list(form.loops) if usable else [f"d{number}" for number in range(len(form.loops))]
