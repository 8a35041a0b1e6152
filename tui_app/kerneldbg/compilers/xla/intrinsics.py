"""Gives XLA's own intrinsics their plain meaning. Its optimiser replaces them by approximations."""

import re
from collections.abc import Iterator

from kerneldbg.llvm.model import Function, Module
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.types import IntegerType, Type

_NAME = re.compile(r"xla\.(\w+)\.")
_LIBRARY_SUFFIXES = {"float": "f", "double": ""}


def defined(module: Module) -> Module:
    """Most are the C library's function of that name. Any other is then refused by name."""
    wanted = [each for each in module.functions.values() if not each.is_definition]
    text = "".join(
        _definition(each, found[1]) for each in wanted if (found := _NAME.match(each.name))
    )
    if not text:
        return module
    # Below the file's own functions, so that no line of theirs is blamed for one of these.
    below = max(each.last_line for each in module.functions.values())
    return module.adding(*parse("\n" * below + text).functions.values())


def _definition(intrinsic: Function, operation: str) -> str:
    if len(intrinsic.parameters) != 1:
        return ""
    result, operand = intrinsic.result, intrinsic.parameters[0].type
    if not (result.is_float and operand.is_float):
        return ""
    if operation == "fptrunc" and (str(operand.element), str(result.element)) == (
        "float",
        "bfloat",
    ):
        body = [*_to_bfloat(operand, result)]
    elif operation == "fptrunc":
        opcode = "fptrunc" if result.element.bits < operand.element.bits else "fpext"
        body = [f"%result = {opcode} {operand} %x to {result}"]
    elif not result.lanes:
        body = [*_scalar(operation, str(result), "%x", "%result")]
    else:
        body, so_far = [], "poison"
        for lane in range(result.lanes):
            made = "%result" if lane == result.lanes - 1 else f"%lanes{lane}"
            body += [
                f"%x{lane} = extractelement {operand} %x, i32 {lane}",
                *_scalar(operation, str(result.element), f"%x{lane}", f"%y{lane}"),
                f"{made} = insertelement {result} {so_far}, {result.element} %y{lane}, i32 {lane}",
            ]
            so_far = made
    head = f"define internal {result} @{intrinsic.name}({operand} %x) {{"
    return "\n".join([head, *body, f"ret {result} %result", "}\n"])


def _to_bfloat(operand: Type, result: Type) -> Iterator[str]:
    """On the bits, since the instruction that some CPUs have for it flushes subnormals."""
    wide, narrow, truth = (operand.of(IntegerType(width)) for width in (32, 16, 1))

    def each(number: int) -> str:
        return f"splat (i32 {number})" if operand.lanes else str(number)

    yield f"%bits = bitcast {operand} %x to {wide}"
    yield f"%high = lshr {wide} %bits, {each(16)}"
    yield f"%odd = and {wide} %high, {each(1)}"
    yield f"%half = add {wide} %odd, {each(0x7FFF)}"
    yield f"%sum = add {wide} %bits, %half"
    yield f"%rounded = lshr {wide} %sum, {each(16)}"
    yield f"%nan = fcmp uno {operand} %x, %x"
    yield f"%chosen = select {truth} %nan, {wide} {each(0x7FC0)}, {wide} %rounded"
    yield f"%code = trunc {wide} %chosen to {narrow}"
    yield f"%result = bitcast {narrow} %code to {result}"


def _scalar(operation: str, type_: str, x: str, result: str) -> Iterator[str]:
    if type_ not in _LIBRARY_SUFFIXES:
        yield f"{x}.wide = fpext {type_} {x} to float"
        yield from _scalar(operation, "float", f"{x}.wide", f"{result}.wide")
        yield f"{result} = fptrunc float {result}.wide to {type_}"
    elif operation == "rsqrt":
        yield from _scalar("sqrt", type_, x, f"{result}.root")
        yield f"{result} = fdiv {type_} 1.0, {result}.root"
    else:
        yield f"{result} = call {type_} @{operation}{_LIBRARY_SUFFIXES[type_]}({type_} {x})"
