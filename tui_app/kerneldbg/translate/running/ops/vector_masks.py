"""`vector.mask`, which hands its mask to the one op that it holds."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Node, select
from kerneldbg.mlir.operation import Operation
from kerneldbg.ops.positions import every
from kerneldbg.translate.running.machine import TRANSLATIONS, Machine, Results, translates
from kerneldbg.translate.running.values import Shaped, Value, shaped

_MASK = "vector mask"


def take_mask(machine: Machine) -> Shaped | None:
    """That of the `vector.mask` around the op in hand."""
    return shaped(machine.state.pop(_MASK)) if _MASK in machine.state else None


def where(machine: Machine, conditions: Sequence[Node]) -> AbstractContextManager[None]:
    return machine.when(every(conditions)) if conditions else nullcontext()


@translates("vector.mask")
def _mask(machine: Machine, op: Operation, args: list[Value]) -> Results:
    inner, mask = op.regions[0][0].operations[0], shaped(args[0])
    operands = [machine.value(name) for name in inner.operands]
    results: Results = operands
    if inner.name != "vector.yield":
        machine.state[_MASK] = mask
        if translation := TRANSLATIONS.get(inner.name):
            results = translation(machine, replace(inner, result_types=op.result_types), operands)
        if take_mask(machine):
            raise NotRunnableError(f"we cannot mask {inner.name}")
    if not args[1:]:
        return results
    result = shaped(results[0] if isinstance(results, list) else results)  # type: ignore[arg-type]
    other = shaped(args[1])
    if result.sizes != mask.sizes or "permutation_map" in inner.attributes:
        raise NotRunnableError("its mask does not line up with the lanes that pass through")
    return machine.tabulate(
        result.type, result.sizes, lambda at: select(mask[at], result[at], other[at])
    )
