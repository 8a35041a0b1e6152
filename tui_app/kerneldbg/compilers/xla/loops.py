"""Finds the buffers of a kernel that is a whole small loop.

Its arguments are all the buffers of the loop, in the order of a hash table, and it copies them to
`buffer_table`. Each instruction then fetches its own buffer from there, under its own name.
"""

from collections.abc import Iterator

import networkx as nx

from kerneldbg.compilers.xla import abi
from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo.model import Computation, Instruction, Module
from kerneldbg.llvm import model as llvm
from kerneldbg.llvm.tokens import is_number

# One array of an instruction's result.
Array = tuple[str, int]
# They emit no code, and so fetch nothing.
_SILENT = ("constant", "bitcast")


def positions(module: Module, call: Instruction, code: llvm.Module) -> list[int | None]:
    """The argument that holds each array of its result, which is also that of its operand.

    The loop passes on an array that it never fetches, which so has none.
    """
    computations = module.reached(module.computations[call.callees[0]])
    same: nx.utils.UnionFind[Array] = nx.utils.UnionFind()
    for computation in computations:
        for each in computation.instructions:
            for one, other in _shared(module, computation, each):
                same.union(one, other)
    fetched = {same[each.name, 0]: at for each, at in _fetches(computations, code)}
    if not fetched:
        raise NotRunnableError("only the names in its ir-no-opt.ll tell which buffer is which")
    callee = module.computations[call.callees[0]]
    taken = [same[array] for each in callee.parameters for array in _arrays(each)]
    if taken != [same[each] for each in _arrays(callee.root)]:
        raise NotRunnableError(
            f"%{callee.name} is more than one loop, so its buffers are not known"
        )
    return [fetched.get(each) for each in taken]


def _arrays(instruction: Instruction) -> list[Array]:
    return [(instruction.name, number) for number in range(len(instruction.shape.leaves))]


def _shared(module: Module, owner: Computation, each: Instruction) -> Iterator[tuple[Array, Array]]:
    """The pairs of arrays that it puts in one buffer."""
    own, operands = _arrays(each), [owner.named[name] for name in each.operands]
    passed = [array for operand in operands for array in _arrays(operand)]
    if each.opcode == "get-tuple-element":
        before = operands[0].shape.members[: int(each.attributes["index"])]
        yield from zip(own, passed[sum(len(e.leaves) for e in before) :], strict=False)
    elif each.opcode in ("tuple", "while"):
        yield from zip(own, passed, strict=False)
    if each.opcode == "while":
        body, condition = (
            module.computations[each.attributes[key].lstrip("%")] for key in ("body", "condition")
        )
        for other in (body.root, *body.parameters, *condition.parameters):
            yield from zip(own, _arrays(other), strict=False)


def _fetches(
    computations: list[Computation], code: llvm.Module
) -> Iterator[tuple[Instruction, int]]:
    """The instructions that give one array, each with its place in the table.

    The fetch of a `get-tuple-element` has no name, so it is counted back from the next that has.
    """
    earlier: dict[str, Iterator[Instruction]] = {}
    for computation in computations:
        emitted = [each for each in computation.instructions if each.opcode not in _SILENT]
        earlier |= {each.name: reversed(emitted[: n + 1]) for n, each in enumerate(emitted)}
    for function in filter(abi.is_computation, code.definitions.values()):
        places = {each.result: at // abi.WORD for at, each in abi.fields(function, "buffer_table")}
        for block in function.blocks:
            waiting: Iterator[Instruction] = iter(())
            for name in (e.result for e in reversed(block.instructions) if e.result in places):
                if name and not is_number(name):
                    waiting = earlier.get(name, iter(()))
                each = next(waiting, None)
                if not each or (each.name != name and each.opcode != "get-tuple-element"):
                    waiting = iter(())
                elif not each.shape.is_tuple:
                    yield each, places[name]
