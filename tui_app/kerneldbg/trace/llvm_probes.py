"""Puts probes into the module of a stage that is LLVM IR already."""

import re
from collections.abc import Callable
from dataclasses import replace

from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import Module
from kerneldbg.trace.outline import FUNCTION
from kerneldbg.trace.probes import Probes
from kerneldbg.trace.values import NAME

_INSTRUCTION = re.compile(rf"\s*({NAME}) = (?:tail |notail )?(\w+) (.*)")
_TYPE = re.compile(r"<\d+ x \w+\*?>|[{\[]|(?<![-\w$.%@])(?:i\d+|half|bfloat|float|double|ptr)\b\**")
_ATTRIBUTE = re.compile(r"\b(?:range|nofpclass)\([^)]*\)")
_CASTS = re.compile(r"trunc|[zs]ext|fp(?:trunc|ext|to[us]i)|[us]itofp|ptrtoint|inttoptr|bitcast")
_TYPED_FIRST = re.compile(
    r"f?(?:add|sub|mul)|[usf](?:div|rem)|shl|[la]shr|and|or|xor|fneg|freeze|load|phi|call|insertelement"
)


def probed(
    module: Module, listing: Listing, probes: Probes, renamed: Callable[[str], str]
) -> Module:
    """The module may spell a line otherwise than the stage, so values are paired by their names."""
    own = enumerate(_names([line.text for line in listing.lines]), listing.first_line)
    places = {(renamed(name[0]), name[1]): number for number, name in own if name}
    lines = module.text.split("\n")
    text, waiting = list[str](), list[str]()
    for line, name in zip(lines, _names(lines), strict=True):
        found = _INSTRUCTION.match(line)
        # Nothing may come between the phis of a block.
        if not (found and found[2] == "phi"):
            text += waiting
            waiting = []
        text.append(line)
        if found and name in places:
            waiting += probes.log(places[name], found[1], _result(found[2], found[3]))
    return replace(module, text="\n".join(text))


def _names(lines: list[str]) -> list[tuple[str, str] | None]:
    """For each line, its function and the value that it defines."""
    function, names = "", list[tuple[str, str] | None]()
    for line in lines:
        if heading := FUNCTION.match(line):
            function = heading[1].strip('"')
        found = _INSTRUCTION.match(line)
        names.append((function, found[1]) if found else None)
    return names


def _result(opcode: str, operands: str) -> str:
    """The type of an instruction's result, or nothing where it cannot be a number."""
    types = [*_TYPE.findall(_ATTRIBUTE.sub("", operands)), "", "", ""]
    lanes, _, element = types[0].removesuffix(">").rpartition(" ")
    if _CASTS.fullmatch(opcode):
        return operands.rpartition(" to ")[2].partition(",")[0].partition(";")[0].strip()
    if opcode in ("icmp", "fcmp"):
        return f"{lanes} i1>" if lanes else "i1"
    if opcode == "extractelement":
        return element
    if opcode == "select":
        chosen = (each for each in types if each and not each.endswith(("i1", "i1>")))
        return str(next(chosen, types[0]))
    if opcode == "shufflevector":
        mask = re.findall(r"<(\d+) x i32>", operands)
        return f"<{mask[-1]} x {element}>" if mask else ""
    return str(types[0]) if _TYPED_FIRST.fullmatch(opcode) else ""
