"""How many times XLA's runtime calls a kernel. No file of a dump states it outright."""

import math
import re
from collections.abc import Iterator

from kerneldbg.compilers.xla import abi
from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo import attributes, model
from kerneldbg.llvm.model import Function, Instruction, Module
from kerneldbg.llvm.values import Local

_PARTITIONS = re.compile(r'"outer_dimension_partitions":\s*\[([^\]]*)\]')
# The routine for a matrix times a vector ends its name with its tiles, its sizes and its tasks.
_GEMV = re.compile(r"_gemv_\w+?(?:_\d+){4}_(\d+)$")


def counts(module: Module, kernel: Function, instruction: model.Instruction) -> tuple[int, ...]:
    """A kernel that ignores its workgroup does all the work, whatever its instruction asks for."""
    x, y = axes_used(module, kernel)
    if not (x or y):
        return (1,)
    if instruction.opcode != "dot":
        found = _PARTITIONS.search(
            instruction.attributes.get("backend_config", "").replace("\\", "")
        )
        return (math.prod(map(int, re.findall(r"\d+", found[1] if found else ""))),)
    routines = [found for name in module.functions if (found := _GEMV.search(name))]
    batch_axes = len(attributes.integers(instruction.attributes.get("lhs_batch_dims", "{}")))
    if not (routines or batch_axes):
        raise NotRunnableError("the dump does not say how many workgroups run it")
    tasks = int(routines[0][1]) if routines else 1
    if not batch_axes:
        return (tasks,)
    return math.prod(instruction.shape.dimensions[:batch_axes]) if x else 1, tasks


def axes_used(module: Module, kernel: Function) -> tuple[bool, bool]:
    """Whether its work depends on the x and on the y of its workgroup."""
    used = {
        offset
        for record in abi.loads(kernel, kernel.parameters[0].name, abi.WORKGROUP_ID)
        for offset, load in abi.fields(kernel, record.result or "")
        if any(_uses(module, kernel, load.result or "", frozenset()))
    }
    return 0 in used, abi.WORD in used


def _uses(
    module: Module, function: Function, name: str, callers: frozenset[str]
) -> Iterator[Instruction]:
    """Those that do more with a value than narrow it and pass it on."""
    for each in function.users(name):
        callee = module.functions.get(each.callee)
        if each.opcode == "trunc":
            yield from _uses(module, function, each.result or "", callers)
        elif callee and callee.is_definition and callee.name not in callers:
            for operand, parameter in zip(each.operands, callee.parameters, strict=False):
                if operand.value == Local(name):
                    yield from _uses(module, callee, parameter.name, callers | {callee.name})
        else:
            yield each
