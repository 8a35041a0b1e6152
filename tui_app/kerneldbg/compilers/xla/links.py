"""Relates the lines of a kernel to those of its HLO. XLA writes no debug locations to go by."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.compilers.xla import sharing
from kerneldbg.compilers.xla.kernels import Source
from kerneldbg.hlo.model import Instruction
from kerneldbg.ir.listing import Listing
from kerneldbg.llvm import model as llvm

# What LLVM calls each op, as an opcode or as an intrinsic. Integer arithmetic is left out, since
# that of addresses looks the same.
_SPELLINGS = {
    "add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negate": "fneg",
    "remainder": "frem", "abs": "fabs", "exponential": "exp", "log-plus-one": "log1p",
    "power": "pow", "sine": "sin", "cosine": "cos", "compare": "fcmp",
}  # fmt: skip


def linked(listing: Listing, code: llvm.Module, name: str, source: Source, hlo: Listing) -> Listing:
    """`listing` shows `code`. Each of its lines gets the origins of the HLO that it is for."""
    origins: dict[int, frozenset[int]] = defaultdict(frozenset)
    rows = dict(enumerate(hlo.lines, hlo.first_line))
    for made, instruction in (*_operations(code, name, source), *_accesses(code, name, source)):
        if row := rows.get(instruction.line):
            origins[made.line] |= row.origins
    numbered = enumerate(listing.lines, listing.first_line)
    return replace(listing, lines=[replace(each, origins=origins[n]) for n, each in numbered])


def _operations(
    code: llvm.Module, name: str, source: Source
) -> Iterator[tuple[llvm.Instruction, Instruction]]:
    """By name, or else by order among those of one kind, or else to the only one of its kind."""
    instructions = [
        e for each in source.module.reached(source.computation) for e in each.instructions
    ]
    named = {each.name: each for each in instructions}
    kinds, found = defaultdict(list), defaultdict(list)
    for each in instructions:
        if each.shape.element[0] not in "su":
            kinds[_SPELLINGS.get(each.opcode, each.opcode)].append(each)
    for function in code.definitions.values():
        for made in (
            function.instructions if function.name == name or not function.is_visible else ()
        ):
            if made.result in named:
                yield made, named[made.result]
            elif made.type.is_float or made.opcode == "fcmp":
                found[[*made.callee.split("."), made.opcode][1]].append(made)
    for kind, all_made in found.items():
        if len(own := kinds[kind]) == len(all_made):
            yield from zip(all_made, own, strict=True)
        elif len(own) == 1:
            yield from ((made, own[0]) for made in all_made)


def _accesses(
    code: llvm.Module, name: str, source: Source
) -> Iterator[tuple[llvm.Instruction, Instruction]]:
    """What reads an operand is for its parameter, and what writes a result is for the root."""
    root = source.computation.root
    if not source.is_comparator and root.opcode != "call":
        result = source.body.root
        for position, each, writes in sharing.accesses(code, code.functions[name]):
            yield each, result if writes else [*source.operands[position:], result][0]
