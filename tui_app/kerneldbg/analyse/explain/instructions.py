"""LLVM's instructions and routines as the ops of a tree."""

from dataclasses import replace

from kerneldbg.analyse.explain.tree import CONSTANT, STORED, Tree
from kerneldbg.instrument.tracing.functions import routine
from kerneldbg.ir.nodes import COMPARISONS, FUNCTIONS
from kerneldbg.ir.numbers import BOOL, Format, integer
from kerneldbg.llvm import vocabulary
from kerneldbg.llvm.literals import FLOATS
from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.types import Type

_SPELLINGS = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "div": "fdiv sdiv",
    "neg": "fneg",
    "abs": "fabs",
    "fmod": "frem",
    "fma": "fmuladd",
    "max": "maximum smax fmaximum",
    "min": "minimum smin fminimum",
    "fmax": "maxnum",
    "fmin": "minnum",
    "roundeven": "rint nearbyint",
    "cast": " ".join(vocabulary.CASTS),
}
_OPS = {word: op for op, words in _SPELLINGS.items() for word in words.split()}


def format_of(type_: Type) -> Format:
    return FLOATS.get(str(type_)) or (BOOL if type_.bits == 1 else integer(type_.bits))


def op_of(instruction: Instruction, node: Tree) -> Tree:
    """Names `node`. What only counts, or chooses by a count, leaves no node of its own."""
    node.op = _name(instruction)
    fixed = [_constant(each) for each in node.operands]
    if node.op == "select" and fixed[0]:
        return node.operands[1 if fixed[0].value else 2]
    if all(each and not each.type.is_float for each in fixed):
        return replace(node, op=CONSTANT, operands=())
    # We record a printed number by adding it to zero.
    if node.op == "add" and not node.line and fixed[0] and not fixed[0].value:
        return node.operands[1]
    return node


def _name(instruction: Instruction) -> str:
    if predicate := instruction.predicate:
        # An unsigned or unordered comparison is another op, but `une` is the usual "not equal".
        is_usual = predicate[0] in "so" or predicate == "une"
        return predicate[1:] if is_usual and predicate[1:] in COMPARISONS else predicate
    name = routine(instruction) or instruction.opcode
    if name.endswith("f") and name not in FUNCTIONS and name[:-1] in (*FUNCTIONS, *_OPS):
        name = name[:-1]
    return _OPS.get(name, name)


def _constant(node: Tree) -> Tree | None:
    while node.op == STORED:
        node = node.operands[0]
    return node if node.op == CONSTANT else None
