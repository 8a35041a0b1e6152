"""Which results lie where an operand did. A kernel may write them through the operand."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kerneldbg.compilers.xla import abi
from kerneldbg.hlo.model import Computation, Instruction
from kerneldbg.llvm import model as llvm

# An allocation and an offset into it.
Slice = tuple[int, int]
_ENTRY = re.compile(
    r"^allocation (?P<allocation>\d+):"
    r"|^ value: <\d+ (?P<value>\S+) [^>]*> \(size=\d+,offset=(?P<offset>\d+)\)",
    re.M,
)
_ADDRESSING = ("getelementptr", "phi")
# Which operand each writes through.
_WRITERS = {
    "store": 1, "atomicrmw": 0, "cmpxchg": 0, "llvm.mem": 0, "llvm.masked.store": 1,
    "llvm.masked.scatter": 1,
}  # fmt: skip


def assigned(text: str) -> dict[str, Slice]:
    """From a `buffer-assignment.txt`. A member of a tuple is named as in `while.2{1}`."""
    slices, allocation = {}, 0
    for found in _ENTRY.finditer(text):
        if found["allocation"]:
            allocation = int(found["allocation"])
        else:
            slices[found["value"]] = allocation, int(found["offset"])
    return slices


def slice_of(slices: Mapping[str, Slice], owner: Computation, each: Instruction) -> Slice | None:
    """None for an array that another computation made, under a name of its own."""
    while each.opcode == "bitcast":
        each = owner.named[each.operands[0]]
    if each.opcode == "get-tuple-element":
        return slices.get(f"{each.operands[0]}{{{each.attributes.get('index')}}}")
    return slices.get(each.name)


def shared(
    code: llvm.Module,
    kernel: llvm.Function,
    places: Sequence[abi.Memory],
    slices: Sequence[Slice | None] = (),
) -> list[abi.Memory]:
    """`slices` has each argument's, where known. Elsewhere the kernel's stores have to tell."""
    places, known = [*places], dict(enumerate(slices))
    written = {n for n, _, writes in accesses(code, kernel) if writes}
    for result in [n for n, each in enumerate(places) if each.target]:
        for n, each in enumerate(places):
            if each.target or each.size != places[result].size:
                continue
            is_known = known.get(n) and known.get(result)
            if known[n] == known[result] if is_known else n in written and result not in written:
                both = replace(each, target=places[result].target)
                places = [both if e in (each, places[result]) else e for e in places]
                break
    return places


def accesses(
    code: llvm.Module, kernel: llvm.Function
) -> Iterator[tuple[int, llvm.Instruction, bool]]:
    """The position of an argument, an instruction that uses its memory, and whether to write."""
    for position, load in abi.argument_loads(kernel):
        for each, operand in _uses(code, kernel, {load.result}, frozenset()):
            name = each.callee or each.opcode
            yield (
                position,
                each,
                any(name.startswith(k) and operand == n for k, n in _WRITERS.items()),
            )


def _uses(
    code: llvm.Module, function: llvm.Function, pointers: set[str | None], callers: frozenset[str]
) -> Iterator[tuple[llvm.Instruction, int]]:
    for each in function.instructions:
        used = [n for n, o in enumerate(each.operands) if getattr(o.value, "name", "") in pointers]
        if not used:
            continue
        callee = code.functions.get(each.callee)
        if callee and callee.is_definition and callee.name not in callers:
            passed: set[str | None] = {p.name for p in callee.parameters if p.position in used}
            yield from _uses(code, callee, passed, callers | {callee.name})
        elif each.opcode in _ADDRESSING:
            pointers.add(each.result)
        else:
            yield from ((each, n) for n in used)
