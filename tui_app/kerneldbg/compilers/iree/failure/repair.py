"""Explains and mends conversions that were left with an integer where a narrow float had been."""

import itertools
import platform
from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.compilers.iree.failure import dispatch, packing
from kerneldbg.compilers.iree.failure.bindings import Bindings, recover
from kerneldbg.compilers.iree.failure.dispatch import Export, Tiling
from kerneldbg.compilers.iree.failure.harness import harness
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import Module, llvm_listing
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.ir.program import Program
from kerneldbg.lower.llvm.builder import ModuleBuilder
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.translate.llvm.isolate import architecture
from kerneldbg.translate.llvm_dialect import table
from kerneldbg.translate.llvm_dialect.model import Function, Instruction
from kerneldbg.translate.llvm_dialect.translate import translate
from kerneldbg.translate.llvm_dialect.typecheck import Fault, spell_lines

_CONTRACTIONS = ({"intr.fmuladd"}, {"intr.fma"}, {"fmul", "fadd"})


@dataclass(frozen=True)
class Repair:
    module: Module
    assumptions: list[str]


def lost_format(op: Instruction, function: Function) -> bool:
    """Whether `op` converts from or to an integer that stands in for a narrow float."""
    return bool(_candidates(op, function))


def _candidates(op: Instruction, function: Function) -> list[Format]:
    """The floats that have as many bits as the integer side of `op`."""
    if op.name not in ("fpext", "fptrunc") or len(op.operands) != 1:
        return []
    sides = [function.types.get(op.operands[0], op.type).scalar, op.type.scalar]
    narrow, wide = sides if op.name == "fpext" else sides[::-1]
    floats = (each for each in FORMATS.values() if each.is_float and each.size == 1)
    return [each for each in floats if narrow.llvm == f"i{each.bits}" and wide.kind == "float"]


def _held(op: Instruction, function: Function, formats: list[Format]) -> list[Format]:
    """Those that the dispatch names, unless just one has that width."""
    fitting = _candidates(op, function)
    return [each for each in dict.fromkeys(formats) if each in fitting] if fitting[1:] else fitting


def explain(function: Function, faults: list[Fault], formats: list[Format]) -> Iterator[str]:
    lost = [each.instruction for each in faults if lost_format(each.instruction, function)]
    steps = ("fpext", "arith.extf"), ("fptrunc", "arith.truncf")
    for (name, step), bits in itertools.product(steps, (8, 6, 4)):
        if ops := [e for e in lost if e.name == name and _candidates(e, function)[0].bits == bits]:
            held = " or ".join(each.name for each in _held(ops[0], function, formats))
            unknown = "an 8-bit float" if bits == 8 else f"a {bits}-bit float"
            yield (
                f"The i{bits} at {spell_lines([op.line for op in ops])} holds {held or unknown}. "
                "LLVM has no such type, so the compiler kept the bits in an "
                f"i{bits}, but still turned {step} into "
                f"llvm.{name}, which works only on floats. The missing step, before the "
                f"conversion to LLVM, is to expand {step} into integer operations on the sign, "
                "exponent and mantissa."
            )


def repair(
    executable: list[Operation], function: Function, faults: list[Fault], source: Program
) -> Repair:
    """Raises NotRunnableError with the reason why `function` cannot be compared with `source`."""
    if other := next((e for e in faults if not lost_format(e.instruction, function)), None):
        raise NotRunnableError(
            f"line {other.instruction.line}: kerneldbg has no repair where {other.complaint}"
        )
    if any(_candidates(each.instruction, function)[0].is_sub_byte for each in faults):
        raise NotRunnableError("the log does not say how its values of under a byte are packed")
    _require_host(executable)
    tiling = Tiling.named(function.name)
    formats = dispatch.formats(function.name)
    packed = packing.tiled(source, tiling, formats) if tiling else packing.untiled(source)
    bindings = recover(function, Export.of(executable, function.name), packed, bool(tiling))
    narrow = {each.instruction: _format(each.instruction, bindings) for each in faults}
    module = harness(packed, bindings, narrow)
    _require_lone_op(function, source)
    return Repair(module, list(_assumptions(bindings, tiling)))


def translation(function: Function, faults: list[Fault], formats: list[Format]) -> Listing | None:
    """The mended function alone, to be read where it cannot be run."""
    held = {each.instruction: _held(each.instruction, function, formats) for each in faults}
    if not held or any(len(each) != 1 for each in held.values()):
        return None
    module = ModuleBuilder()
    try:
        translate(function, module, {op: own for op, (own,) in held.items()})
    except NotRunnableError:
        return None
    return llvm_listing(module.text(), tuple(module.notes))


def _require_host(executable: list[Operation]) -> None:
    triples = (str(op.attributes.get("llvm.target_triple", "")) for op in walk(executable))
    theirs = architecture(max(triples, default=""))
    ours = architecture(platform.machine().lower())
    if theirs not in ("", ours):
        raise NotRunnableError(f"it was compiled for {theirs}, and this machine is {ours}")


def _require_lone_op(function: Function, source: Program) -> None:
    """A dispatch that also scales or clamps would differ from the source op through no fault."""
    used = {op.name for op in function.instructions}
    arithmetic = {name for name in used if table.UNIFORM.get(name) == "float" or name == "fcmp"}
    if "fptrunc" in used and source.results[0].type.bits >= 32:
        arithmetic.add("fptrunc")
    if not any(arithmetic <= each for each in _CONTRACTIONS):
        raise NotRunnableError(
            f"it computes with {', '.join(sorted(arithmetic))}, "
            "so ops that the log does not quote were fused with the source op"
        )


def _format(op: Instruction, bindings: Bindings) -> Format:
    """That of the operand which the value was loaded from, or of the result."""
    places = [bindings.result] if op.name == "fptrunc" else list(bindings.operands)
    loads = bindings.probe.sources(op.operands[0])
    traced = [place for place in places if any(map(place.holds, loads))]
    formats = {each.tensor.type for each in traced or places if each.tensor.type.bits == 8}
    if len(formats) != 1 or not (found := formats.pop()).is_float:
        raise NotRunnableError(f"line {op.line}: kerneldbg cannot tell which format this i8 holds")
    return found


def _assumptions(bindings: Bindings, tiling: Tiling | None) -> Iterator[str]:
    places = "; ".join(
        f"{each.tensor.name}{list(each.tensor.shape)} at byte {each.offset:,} "
        f"of binding {each.binding}"
        for each in (*bindings.operands, bindings.result)
    )
    layout = "the operands are dense and row-major"
    if tiling:
        layout = (
            "the log has only the tiled dispatch, so the operand packing is taken from its name: "
            f"tiles of {'x'.join(map(str, tiling.tile))} (MxNxK), padded with zeros"
        )
    yield f"Assumed: {layout} ({places}). Positions are in the source kernel's coordinates."
    if bindings.probe.constants:
        yield (
            "Assumed: the push constants are offsets into bindings. The log lacks their values, "
            f"so these were used: {', '.join(map(str, bindings.probe.constants))}."
        )
