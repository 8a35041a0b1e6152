"""A model behind IREE's calling convention: it takes and gives buffer views, and fences."""

import math
from collections.abc import Sequence

from kerneldbg.compilers.iree.dialects import LOADS, STORES, tensors_of
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import BOOL
from kerneldbg.mlir.flags import fast_maths
from kerneldbg.mlir.operation import Operation, spellings, walk
from kerneldbg.mlir.types import Type, fits
from kerneldbg.ops import Empty
from kerneldbg.translate.faults import FAULTS
from kerneldbg.translate.graph import slices
from kerneldbg.translate.running import plain
from kerneldbg.translate.running.control import run_body
from kerneldbg.translate.running.interface import Access, Interface, Port
from kerneldbg.translate.running.lowered import Callee
from kerneldbg.translate.running.machine import Machine, Observer, Translation
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.tracer import Tracer
from kerneldbg.translate.running.values import Shaped, Value, shaped
from kerneldbg.translate.scalars import format_of

VIEW, FENCE = "!hal.buffer_view", "!hal.fence"
# Stands for a fence or a device. Work is done in program order, so neither has anything to tell.
NOTHING = Const(BOOL, False)
Imports = dict[str, Type]


def is_wrapped(function: Operation) -> bool:
    signature = function.attributes.get("function_type")
    types = (
        (*signature.inputs, *signature.results)
        if signature and function.name != "llvm.func"
        else ()
    )
    return any(each.kind == VIEW for each in types)


def interface(function: Operation, scope: Scope) -> Interface | None:
    """None if it does not import some argument, whose type only an earlier stage then tells."""
    assert function.body
    names, ports = Names(), []
    imported = _imported(function, scope)
    found: list[tuple[str, Type | None, Access]] = [
        (name[1:], imported.get(name) if declared.kind == VIEW else declared, "read")
        for name, declared in function.body.arguments.items()
        if declared.kind != FENCE
    ]
    found += [
        ("result", _exported(function, n, scope) if declared.kind == VIEW else declared, "write")
        for n, declared in enumerate(function.attributes["function_type"].results)
    ]
    for name, tensor, access in found:
        if not tensor:
            return None
        given = scope.shapes.get(name)
        sizes = given if given and fits(given, tensor.shape) else tensor.shape
        ports.append(Port(names.fresh(name), format_of(tensor), tuple(sizes), access))
    return Interface(tuple(ports))


def _imported(function: Operation, scope: Scope, callers: Sequence[Operation] = ()) -> Imports:
    """The tensor as which each argument is first imported, here or in a callee."""
    assert function.body
    found: Imports = {}
    for op in walk([function]):
        if not (
            taken := [e for e in op.operands if e in function.body.arguments and e not in found]
        ):
            continue
        if op.name.endswith(".tensor.import"):
            found |= dict.fromkeys(taken, tensors_of(op)[0])
        elif (callee := scope.find(op.callee)) and callee.body and callee not in callers:
            inner = _imported(callee, scope, (*callers, callee))
            for name, parameter in zip(op.operands, callee.body.arguments, strict=False):
                if name in taken and parameter in inner:
                    found.setdefault(name, inner[parameter])
    return found


def _exported(function: Operation, position: int, scope: Scope) -> Type | None:
    ends = (block.operations[-1] for block in function.regions[0])
    names = spellings(next(each for each in ends if not each.successors).operands[position])
    for op in (each for block in function.regions[0] for each in block.operations):
        for n in (n for n, name in enumerate(op.results) if name in names):
            if op.name.endswith(".tensor.export"):
                return tensors_of(op)[0]
            if (callee := scope.find(op.callee)) and callee.body and callee is not function:
                return _exported(callee, n, scope)
    return None


def call(machine: Machine, interface: Interface, _: Callee | None) -> None:
    """A buffer view is its tensor. The model gets copies, since it may work in place."""
    assert machine.function.body
    views = [(each.role, machine.buffer(each)) for each in interface.buffers]
    inputs = iter([machine.clone(view) for role, view in views if role == "input"])
    outputs = [view for role, view in views if role == "output"]
    arguments: list[Value] = []
    for declared in machine.function.body.arguments.values():
        if declared.kind == FENCE:
            arguments.append(NOTHING)
        else:
            arguments.append(next(inputs) if declared.kind == VIEW else next(inputs)[()])
    for value, output in zip(run_body(machine, machine.function, arguments), outputs, strict=True):
        plain.give(machine, value, output)


def graph(
    function: Operation, symbols: Sequence[Operation], observer: Observer | None = None
) -> Graph:
    """What its dispatches compute, on the bytes that its host code hands each of them."""
    tracer = _Tracer(function, scope := Scope(symbols), observer)
    tracer.graph.fast_maths |= fast_maths(scope.reached(function))
    try:
        found = interface(function, scope)
        if not found or any(None in port.sizes for port in found.ports):
            raise NotRunnableError("the sizes of its arguments are not known")
        for initialiser in scope.initialisers:
            run_body(tracer, initialiser, [])
        call(tracer, found, None)
        return tracer.graph.finish([*tracer.noted, *map(tracer.tensor, tracer.outputs)])
    except FAULTS as error:
        raise tracer.located(error) from error


class _Tracer(Tracer):
    """A part of a binding is cut from all of it, in the shape that the dispatch gives that."""

    def translation(self, operation: Operation) -> Translation:
        usual = super().translation(operation)
        if operation.name in LOADS:
            return lambda *_: self._load(operation)
        return (lambda *_: self._store(operation)) if operation.name in STORES else usual

    def _load(self, operation: Operation) -> Shaped:
        return self.holding(slices.extracted(self.reader, operation, self.operands(operation)[0]))

    def _store(self, operation: Operation) -> None:
        part, target = (shaped(self.value(name)) for name in operation.operands[:2])
        if math.prod(part.shape) == math.prod(target.shape):
            # What it replaces may be of any type.
            self.write(target, self.graph.add(Empty(target.type, target.shape)))
        operands = self.operands(operation)
        self.write(target, slices.inserted(self.reader, operation, *operands[:2]))
