"""Which instructions of a module round, by which rule, and in which format."""

from kerneldbg.instrument.rounding import rules
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import TRANSCENDENTALS
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.llvm import model
from kerneldbg.llvm.literals import FLOATS
from kerneldbg.llvm.parser import parse
from kerneldbg.lower.expand_conversions import arithmetic_note
from kerneldbg.lower.narrow_floats import SUBNORMAL
from kerneldbg.lower.tuning.expand_functions import TO_INTEGER

_LIBRARY = (*TRANSCENDENTALS, "exp10", "powi", "hypot", "lgamma", "tgamma")
_EXTREMA = "minnum maxnum minimum maximum minimumnum maximumnum fmin fmax"
RULES: dict[str, rules.Rule] = {
    "fadd": rules.total,
    "fsub": rules.total,
    "fmul": rules.product,
    "fdiv": rules.quotient,
    "sqrt": rules.root,
    **dict.fromkeys(_LIBRARY, rules.library),
    **dict.fromkeys(("exp", "exp2", "exp10"), rules.exponential),
    **dict.fromkeys(("sin", "cos", "tan"), rules.periodic),
    **dict.fromkeys(_EXTREMA.split(), rules.extremum),
}
# Each is several of those in one.
FUSED = ("fma", "fmuladd", "reduce.fadd", "reduce.fmul")
_NARROW = {arithmetic_note(each): each for each in FORMATS.values() if each.is_narrow}


def name_of(instruction: model.Instruction) -> str:
    """The opcode, or what is called: `llvm.exp.f32` and `expf` are both `exp`."""
    match instruction.callee.split("."):
        case ["llvm", "vector", "reduce", name, *_]:
            return f"reduce.{name}"
        case ["llvm", name, *_]:
            return name
        case [name] if name:
            return name if name in RULES else name.removesuffix("f")
    return instruction.opcode


def format_of(instruction: model.Instruction, module: Module) -> Format | None:
    """None unless it is the program's own float operation. Our conversions use some too."""
    if not (element := FLOATS.get(str(instruction.type.element))):
        return None
    _, column = (module.notes and parse(module.text).location(instruction)) or (0, 0)
    note = module.notes[column - 1] if column else ""
    return None if note in (SUBNORMAL, TO_INTEGER) else _NARROW.get(note, element)
