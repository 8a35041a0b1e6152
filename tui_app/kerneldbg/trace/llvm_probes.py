"""Puts probes into the module of a stage that is LLVM IR already."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import Module
from kerneldbg.llvm.entities import entities
from kerneldbg.llvm.model import Block, Instruction, verbatim
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.writer import write
from kerneldbg.trace.probes import Probes


def probed(
    module: Module, listing: Listing, probes: Probes, renamed: Callable[[str], str]
) -> Module:
    """The module may have an instruction on another line, so values are paired by their names."""
    text = "\n".join(line.text for line in listing.lines)
    if all(each.kind != "define" for each in entities(text)):
        return module
    code = parse(module.text)
    for name, own in parse(text).definitions.items():
        if function := code.functions.get(renamed(name)):
            lines = {
                each.result: each.line - 1 + listing.first_line
                for each in own.instructions
                if each.result is not None
            }
            blocks = (
                replace(each, instructions=tuple(_logging(each, lines, probes)))
                for each in function.blocks
            )
            code = code.adding(replace(function, blocks=tuple(blocks)))
    return replace(module, text=write(code))


def _logging(block: Block, lines: dict[str, int], probes: Probes) -> Iterator[Instruction]:
    waiting: list[str] = []
    for each in block.instructions:
        # Nothing may come between the phis of a block.
        if each.opcode != "phi":
            yield from map(verbatim, waiting)
            waiting = []
        yield each
        if each.result in lines and each is not block.instructions[-1]:
            waiting += probes.log(lines[each.result], str(each.operand.value), str(each.type))
