"""`memref.atomic_rmw`, whose kinds are also the reductions of `affine.parallel`."""

import math

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, Node
from kerneldbg.ir.numbers import Format
from kerneldbg.mlir.operation import Operation
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.values import Value, scalar, shaped
from kerneldbg.translate.scalars import OPS, formula


def combiner(kind: object) -> str:
    """The op of an `AtomicRMWKind`. Releases agree only on the numbers of the sums."""
    name = {"0": "addf", "1": "addi"}.get(str(kind), str(kind).strip('"'))
    # The kind `maxs` is the op `arith.maxsi`.
    name = f"arith.{name}i" if name.endswith(("s", "u")) else f"arith.{name}"
    if name not in OPS:
        raise NotRunnableError(f"we do not know the reduction {kind}")
    return name


def identity(name: str, element: Format) -> Node:
    if element.is_float:
        ends = {"max": -math.inf, "min": math.inf}
    else:
        half = 1 << element.bits - 1
        ends = {"maxs": -half, "mins": half - 1, "minu": -1, "and": -1}
    found = (value for start, value in (ends | {"mul": 1}).items() if f".{start}" in name)
    return Const(element, next(found, 0))


@translates("memref.atomic_rmw")
def _update(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    kind = operation.attributes.get("kind", operation.pieces[0])
    value = scalar(args[0])
    view = shaped(args[1])
    place = view[machine.require_inside(view, [*map(scalar, args[2:])])]
    old = machine.let(place)
    machine.store(place, value if kind == "assign" else formula(combiner(kind), old, value))
    return old


@translates("memref.generic_atomic_rmw")
def _update_by_region(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    view = shaped(args[0])
    place = view[machine.require_inside(view, [*map(scalar, args[1:])])]
    old = machine.let(place)
    machine.store(place, scalar(machine.region(operation, [old])[0]))
    return old
