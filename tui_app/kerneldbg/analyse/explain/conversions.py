"""A narrow float's conversion runs as many steps on its bits. In a tree it is one cast again."""

from collections.abc import Collection
from dataclasses import replace

from kerneldbg.analyse.explain.tree import Tree
from kerneldbg.instrument.tracing.sites import Site
from kerneldbg.ir.numbers import FORMATS, Format


def is_step(site: Site) -> bool:
    """By the labels of `lower.narrow_floats`. The first step also computes what is converted."""
    if site.note == "bits":
        return site.instruction.opcode in ("bitcast", "zext")
    return site.kind in ("op", "pass") and bool(site.note) and "arithmetic" not in site.note


def as_cast(site: Site, source: Tree, last: Tree, likely: Collection[Format]) -> Tree | None:
    """None unless this step ends a conversion, and some format gives what it gave."""
    opcode = site.instruction.opcode
    narrow = sorted((f for f in FORMATS.values() if f.is_narrow), key=lambda f: f not in likely)
    if site.note not in ("sign", "exponent", "mantissa"):
        return None
    if opcode == "trunc" and source.type.is_float:
        code = last.type.encode(last.value)
        for each in (f for f in narrow if f.bits == last.type.bits):
            if code in (each.encode(source.value), each.encode(source.value, saturate=True)):
                op = "cast" if code == each.encode(source.value) else "saturate"
                return Tree(op, each.decode(code), each, (source,), last.line)
    if opcode == "bitcast" and last.type.is_float:
        if source.type.is_narrow:
            return Tree("cast", last.value, last.type, (source,), last.line)
        for each in (f for f in narrow if f.bits == source.type.bits):
            if repr(each.decode(source.type.encode(source.value))) == repr(last.value):
                carried = replace(source, type=each, value=last.value)
                return Tree("cast", last.value, last.type, (carried,), last.line)
    return None
