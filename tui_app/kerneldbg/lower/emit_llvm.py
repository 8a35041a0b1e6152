from dataclasses import dataclass

from kerneldbg.ir.loops import (
    For,
    Kernel,
    Nest,
    Run,
    statements,
    task_bounds,
)
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.nodes import Axis
from kerneldbg.lower import cost
from kerneldbg.lower.base import Pass
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder, symbol
from kerneldbg.lower.llvm.linking import linked
from kerneldbg.lower.llvm.statements import Statements
from kerneldbg.lower.llvm.values import Values


@dataclass(frozen=True)
class EmitLlvm(Pass):
    """Writes each nest as an LLVM function of its buffers and its box.

    parallel C[i_lo:i_hi]: ...   ->   define void @nest0_C(ptr %A, ptr %C, i64 %i_lo, i64 %i_hi)
    """

    name = "emit-llvm"
    gives = Module
    required = True

    def apply(self, kernel: Kernel) -> Module:
        module = ModuleBuilder()
        made: dict[str, Launch] = {}
        driven, launched = kernel.driven, []
        for number, nest in enumerate(kernel.nests):
            builder = FunctionBuilder(module, f"nest{number}_{symbol(nest.tensor)}")
            made[nest.tensor] = _function(builder, nest, kernel, made)
            if nest.tensor not in driven:
                launched.append(made[nest.tensor])
        launches = tuple(launched)
        text = linked(module.text(), module.linked)
        return Module(text, kernel.buffers, launches, kernel.program, tuple(module.notes))


def _function(
    builder: FunctionBuilder, nest: Nest, kernel: Kernel, earlier: dict[str, Launch]
) -> Launch:
    used = nest.buffers
    for statement in statements(nest.body):
        if isinstance(statement, Run):
            used.update(earlier[statement.nest].buffers)
    buffers = {b.name: (b, builder.fresh("ptr", b.name)) for b in kernel.buffers if b.name in used}
    tuned = any(
        value.lanes > 1 for statement in statements(nest.body) for value in statement.values
    )
    values = Values(builder, buffers)
    bounds = {
        end.name: builder.fresh("i64", end.name) for axis in nest.axes for end in task_bounds(axis)
    }
    values.variables = dict(bounds)
    values.ranges = nest.ranges
    with builder.at(nest.origin):
        Statements(builder, values, tuned, earlier).emit(nest.body)
        builder.do("ret void")
    pointers = [f"ptr noalias {pointer.name}" for _, pointer in buffers.values()]
    builder.finish([*pointers, *map(str, bounds.values())])
    return Launch(
        builder.name,
        nest.tensor,
        tuple(buffers),
        nest.shape,
        nest.grain,
        nest.tile,
        seconds=cost.seconds(nest, nest.shape) + cost.driven_seconds(nest.body, earlier),
        least_seconds=cost.seconds(nest, nest.grain),
        threads=1 if nest.threads is None else nest.threads,
        block=tuple(_cache_block(nest, axis) for axis in nest.axes),
    )


def _cache_block(nest: Nest, axis: Axis) -> int:
    loops = (each for each in statements(nest.body) if isinstance(each, For))
    steps = (
        loop.step
        for loop in loops
        if loop.values == task_bounds(axis) and loop.role.startswith("blocks")
    )
    return next((step for step in steps if step < axis.extent), 0)
