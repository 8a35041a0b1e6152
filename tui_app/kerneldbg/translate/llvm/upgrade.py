"""Any version's IR as the LLVM that we run accepts it.

Hints differ most from version to version, and cannot change what unoptimised code computes, so they
go, and with them the CPU's name. What says how to call a function stays. So does what it promises
about its values, since a pass may rely on that.
"""

from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.llvm.lazy import LazySequence
from kerneldbg.llvm.literals import number
from kerneldbg.llvm.model import Attachments, Function, Instruction, Module, Variable
from kerneldbg.llvm.types import I32
from kerneldbg.llvm.values import NO_ATTRIBUTES, Attribute, Attributes, Global, Node, Operand
from kerneldbg.llvm.vocabulary import LINKAGES, is_convention, words

# How a value is passed, which a caller must repeat.
PASSING = words("zeroext signext inreg byval byref sret inalloca nest swiftself swifterror")
_PROMISES = words("nofpclass range noundef nonnull noalias align dereferenceable")
_OF_VALUES = PASSING | _PROMISES | {"immarg", "elementtype"}
_OF_SYMBOLS = LINKAGES - {"available_externally"} | {"addrspace", "align"}
DENORMAL_MODES = frozenset({"denormal-fp-math", "denormal-fp-math-f32"})
_MODES = {"preservesign": "preserve-sign", "positivezero": "positive-zero", "|": ","}
_MARKERS = ("llvm.dbg.", "llvm.lifetime.", "llvm.experimental.noalias.scope.decl")


def upgraded(function: Function, module: Module) -> Function:
    """It no longer refers to the module's metadata. Its body is still not parsed until needed."""
    parameters = (
        replace(each, attributes=_kept(each.attributes, _OF_VALUES)) for each in function.parameters
    )
    plain = replace(
        function,
        parameters=tuple(parameters),
        qualifiers=_kept(function.qualifiers, _OF_SYMBOLS),
        return_attributes=_kept(function.return_attributes, _OF_VALUES),
        attributes=Attributes(_denormal_modes(function.attributes)),
        metadata=(),
    )
    if not function.is_definition:
        return plain
    blocks = LazySequence(lambda: tuple(function.rewritten(lambda i: _plain(i, module)).blocks))
    return replace(plain, blocks=blocks)


def upgraded_variable(variable: Variable) -> Variable:
    qualifiers, attributes = (
        each.only(_OF_SYMBOLS) for each in (variable.qualifiers, variable.attributes)
    )
    return replace(variable, qualifiers=qualifiers, attributes=attributes, metadata=())


def _kept(attributes: Attributes, names: frozenset[str]) -> Attributes:
    return Attributes(
        each
        for each in attributes
        if not each.is_string and (each.name in names or is_convention(each.name))
    )


def _denormal_modes(attributes: Attributes) -> Iterator[Attribute]:
    """Newer LLVM writes `denormal_fpenv(ieee, float: preservesign|ieee)` for the two strings."""
    yield from attributes.only(DENORMAL_MODES)
    if environment := attributes.get("denormal_fpenv"):
        for part in " ".join(environment.arguments).split(","):
            type_, _, modes = part.rpartition(":")
            value = "".join(_MODES.get(each, each) for each in modes.split())
            yield Attribute("denormal-fp-math" + "-f32" * bool(type_), (value,), is_string=True)


def _plain(instruction: Instruction, module: Module) -> Iterator[Instruction]:
    if instruction.metadata:
        instruction = replace(instruction, metadata=_promised(instruction, module))
    if not instruction.target:
        yield instruction
    elif _prints_a_string(instruction):
        # Text is not compared, and a dump of one function lacks the string that a pass made for it.
        zero = Operand(I32, number(I32, 0))
        yield Instruction("add", (zero, zero), I32, instruction.result, line=instruction.line)
    elif not instruction.callee.startswith(_MARKERS):
        operands = (
            Operand(each.type, each.value, _kept(each.attributes, _OF_VALUES))
            for each in instruction.operands
        )
        yield replace(
            instruction,
            operands=tuple(operands),
            return_attributes=_kept(instruction.return_attributes, _OF_VALUES),
            attributes=NO_ATTRIBUTES,
        )


def _promised(instruction: Instruction, module: Module) -> Attachments:
    """A dump of one function does not say what its `!range` is."""
    promises = [
        (kind, Node()) for kind, _ in instruction.metadata if kind in ("noundef", "nonnull")
    ]
    if bounds := module.node(instruction.attached("range")):
        promises.append(("range", Node("", bounds.items)))
    return tuple(promises)


def _prints_a_string(call: Instruction) -> bool:
    if (call.opcode, call.callee, call.type) != ("call", "puts", I32):
        return False
    return any(isinstance(part.value, Global) for each in call.operands for part in each.walk())
