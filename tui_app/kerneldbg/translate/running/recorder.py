"""A form of a function that logs its scalars, vectors and small tensors as it runs."""

import math
from dataclasses import dataclass, replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Const, cast
from kerneldbg.ir.numbers import U64, integer
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.parser import parse
from kerneldbg.trace.probes import MOST_LANES, Probes, Site
from kerneldbg.trace.stage import Stage
from kerneldbg.translate.running.function import interface_of, module_for
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.values import Shaped, Value


def probed(stage: Stage, reference: Stage, probes: Probes) -> Module:
    """A late stage of a log no longer has its buffers' types, which its reference still has."""
    function, scope = _function(stage)
    if function.name == "llvm.func":
        raise NotRunnableError("the LLVM dialect does not run op by op")
    typed = _function(reference) if stage.function and reference.level == "mlir" else None
    if not (interface := interface_of(*(typed or (function, scope)))):
        raise NotRunnableError("the types of its buffers are not known")
    return module_for(function, scope, interface, _Recorder(probes))


def _function(stage: Stage) -> tuple[Operation, Scope]:
    listing = stage.listing
    symbols = [op for op in walk(parse(listing.text, listing.first_line)) if op.symbol]
    functions = [op for op in symbols if op.is_function and op.body]
    name = stage.function or stage.name.rpartition(" ")[2]
    if not (named := [op for op in functions if op.symbol == name or len(functions) == 1]):
        raise NotRunnableError(f"its text does not define @{name}")
    return named[0], Scope([named[0], *symbols])


@dataclass(frozen=True)
class _Recorder:
    probes: Probes

    def __call__(self, machine: Machine, operation: Operation, name: str, value: Value) -> None:
        view = value if isinstance(value, Shaped) else machine.splat(value, ())
        if view.mutable or not all(isinstance(each, Const) for each in view.sizes):
            return
        element, lanes = view.type, math.prod(view.shape)
        if not 0 < lanes <= MOST_LANES or operation.name.endswith(("empty", "alloc_tensor")):
            return
        site = Site(
            operation.line, name, element.bits, lanes, element if element.is_float else None
        )
        room = machine.builder.make("ptr", self.probes.reserve(site))
        width = element.bits if element.is_sub_byte else 8 * element.size
        bits = replace(view, type=integer(width, signed=False))
        words = Shaped.dense(U64, machine.base(room), view.sizes)
        machine.fill(words, lambda at: cast(bits[at], U64))
