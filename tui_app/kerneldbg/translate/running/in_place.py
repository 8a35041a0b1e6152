"""Spares a tiled loop the copy of a whole tensor for each tile that it puts there."""

from kerneldbg.mlir.operation import Operation, spellings, walk
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.operands import window
from kerneldbg.translate.running.values import Shaped, Value

_INSERTIONS = ("tensor.insert_slice", "tensor.parallel_insert_slice")


def replaces_whole(machine: Machine, insertion: Operation, whole: Shaped) -> bool:
    return len(insertion.operands) == 2 and window(machine, insertion, whole) == whole


def may_overwrite(machine: Machine, op: Operation, target: Value) -> bool:
    """Whether `target`, its last operand, is carried by the loop round it, and read by no other op.

    Its result must be what the loop goes on with, so that nothing can miss the old elements.
    """
    if not (machine.tiles and machine.active[1:] and isinstance(target, Shaped)):
        return False
    loop = machine.active[-2]
    if loop.name not in ("scf.for", "scf.forall") or not loop.body or target.mutable:
        return False
    inside, carried = [*walk(loop.body.operations)], [*loop.body.arguments][-1]

    def users(name: str) -> list[Operation]:
        names = {name, *spellings(name)}
        return [each for each in inside for operand in each.operands if operand in names]

    if not (len(loop.results) == len(op.results) == 1 and op.operands[-1] == carried):
        return False
    end, following = loop.body.operations[-1], users(op.results[0])
    if following == [end]:
        return users(carried) == [op]
    if len(following) != 1 or (insertion := following[0]).name not in _INSERTIONS:
        return False
    ends = users(insertion.results[0]) == [end] if insertion.results else insertion in walk([end])
    is_alone = users(carried) == [op, insertion] and insertion.operands[1] == carried
    return ends and is_alone and replaces_whole(machine, insertion, target)
