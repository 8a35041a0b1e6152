"""What code does that its inputs should aim at. An expression and LLVM IR give the same facts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kerneldbg.evaluate.arrays import decode
from kerneldbg.instrument.rounding import rules
from kerneldbg.instrument.rounding.operations import FUSED, RULES, format_of, name_of
from kerneldbg.ir.callees import Compiled
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import CONVERSIONS, Const, Op, Reduce
from kerneldbg.ir.numbers import BOOL, F64, INDEX, Format
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.llvm.literals import FLOATS
from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.skim import skim
from kerneldbg.llvm.values import Reference
from kerneldbg.native.shared import storage_dtype

FAST_MATHS = frozenset({"nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"})
MOST_CONSTANTS, SHORT_LIST = 256, 16
_SUMS = {"add", "sub", "sum", "fadd", "fsub", "reduce.fadd", "fma", "fmuladd"}
_PRODUCTS = {"mul", "fmul", "neg", "fneg"}
# These move floats, or make them of integers.
_MOVES = {
    "load", "store", "phi", "ret", "call", "select", "bitcast", "cast", "fpext", "sitofp", "uitofp",
    "mask",
    "extractelement", "insertelement", "shufflevector", "extractvalue", "insertvalue", "masked",
}  # fmt: skip
# Their constants are addresses, lanes and lengths.
_ADDRESSING = {
    "getelementptr", "extractelement", "insertelement", "shufflevector", "alloca",
    "memmove", "memcpy",
}  # fmt: skip


@dataclass(frozen=True)
class Aims:
    constants: tuple[float, ...] = ()
    # The formats that it rounds to.
    roundings: tuple[Format, ...] = ()
    # Of the formats that it does arithmetic in.
    narrowest: Format = F64
    fast_maths: frozenset[str] = frozenset()
    sums: bool = False
    calls_library: bool = False
    # It does more with floats than add and multiply them.
    nonlinear: bool = False
    # It makes floats of booleans, and a product with one of those is a choice.
    masks: bool = False

    @staticmethod
    def of(code: Program | Module) -> Aims:
        facts = _of_program(code) if isinstance(code, Program) else _of_module(code)
        names, constants, flags, roundings, formats = set(), [], set(code.fast_maths), [], [F64]
        for kind, fact in facts:
            match kind, fact:
                case "constant", int() | float() if not math.isnan(fact):
                    constants.append(abs(fact))
                case "rounding", Format():
                    roundings.append(fact)
                case "arithmetic", Format():
                    formats.append(fact)
                case "flag", str():
                    flags |= FAST_MATHS if fact == "fast" else FAST_MATHS & {fact}
                case "operation", str():
                    names.add(fact)
        return Aims(
            _distinct(constants),
            tuple(dict.fromkeys(roundings)),
            min(formats, key=lambda each: each.mantissa),
            frozenset(flags),
            sums=bool(names & _SUMS),
            calls_library=any(RULES.get(name) in rules.APPROXIMATED for name in names),
            nonlinear=bool(roundings or names - _SUMS - _PRODUCTS - _MOVES),
            masks="mask" in names,
        )

    def joined(self, other: Aims, inputs: Sequence[Tensor]) -> Aims:
        """Only what could change the inputs is taken, so that most stages share theirs."""
        widths = {(each.type.is_float, each.type.bits > 8) for each in inputs}

        def matters(constant: float) -> bool:
            is_integer = isinstance(constant, int)
            as_float = not is_integer or constant >= 1 << 23
            return (as_float and (True, True) in widths) or (False, True) in widths

        return Aims(
            _distinct(filter(matters, (*self.constants, *other.constants))),
            tuple(dict.fromkeys((*self.roundings, *other.roundings))),
            self.narrowest,
            (self.fast_maths | other.fast_maths) - {"contract"},
            self.sums,
            self.calls_library,
            self.nonlinear or other.nonlinear,
            self.masks,
        )


def _distinct(constants: Iterable[float]) -> tuple[float, ...]:
    """Every set of inputs has 0 and 1."""
    chosen = [*dict.fromkeys(each for each in constants if each not in (0, 1))]
    return tuple(sorted(chosen[:MOST_CONSTANTS]))


def _of_program(program: Program) -> Iterator[tuple[str, object]]:
    for each in program.nested():
        yield from _of_formulas(each)
        for constant in each.constants:
            # A short list may be thresholds. A long one is weights, and would crowd those out.
            if constant.size <= SHORT_LIST:
                values = decode(constant.array.view(storage_dtype(constant.type)), constant.type)
                yield from (("constant", value) for value in values.reshape(-1).tolist())
        for callee in {call.callee for call in each.calls}:
            if isinstance(callee, Compiled):
                yield from _of_module(callee.module)


def _of_formulas(program: Program) -> Iterator[tuple[str, object]]:
    for node in program.nodes():
        if isinstance(node, Const) and node.type != INDEX:
            yield "constant", node.type.round(node.value)
        elif isinstance(node, Op | Reduce) and any(e.type.is_float for e in (node, *node.children)):
            name = node.name if isinstance(node, Op) else node.kind
            yield "operation", "mask" if name == "cast" and node.children[0].type == BOOL else name
            if name in CONVERSIONS and not node.type.holds(node.children[0].type):
                yield "rounding", node.type
            elif node.type.is_float and name not in _MOVES:
                yield "arithmetic", node.type
    if any(isinstance(each, Sort) for each in program.tensors):
        yield "operation", "sort"


def _of_module(module: Module) -> Iterator[tuple[str, object]]:
    skimmed = skim(module.text)
    yield from (("rounding", each.type) for each in module.outputs if each.type.is_narrow)
    for variable in parse(skimmed.variables if skimmed else module.text).globals.values():
        if variable.initialiser:
            yield from (("constant", n) for n in variable.initialiser.numbers[:MOST_CONSTANTS])
    if skimmed:
        forms: Iterable[tuple[Instruction, Sequence[str]]] = skimmed.forms
    else:
        functions = parse(module.text).definitions.values()
        forms = ((each, ()) for function in functions for each in function.instructions)
    for each, places in forms:
        if name_of(each) not in _ADDRESSING:
            yield from (("constant", n) for operand in each.operands for n in operand.numbers)
        if not (each.type.is_float or any(o.type.is_float for o in each.operands)):
            continue
        yield "operation", (name := name_of(each))
        if each.opcode == "uitofp" and each.operands[0].type.element.bits == 1:
            yield "operation", "mask"
        yield from (("flag", flag) for flag in each.flags)
        if each.opcode == "fptrunc":
            yield "rounding", FLOATS.get(str(each.type.element))
        elif name in RULES or name in FUSED:
            # The note on its location may say that it stands for narrower arithmetic.
            noted = [
                replace(each, metadata=(("dbg", Reference(at)),)) for at in places if module.notes
            ]
            yield from (("arithmetic", format_of(one, module)) for one in noted or [each])
