"""The ops whose meaning lies in how arrays are written down or laid out."""

import math
from collections.abc import Sequence

import numpy as np

from kerneldbg import ops
from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.hlo import attributes
from kerneldbg.hlo.model import Instruction, Shape
from kerneldbg.ir.graph import TensorType, Value
from kerneldbg.ir.numbers import BOOL, U8, Format
from kerneldbg.ir.storage import storage_dtype
from kerneldbg.native.shared import Array
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.graph.stablehlo.movements import constant
from kerneldbg.translate.hlo.reader import HloOp, HloRule, tensor_type

ELIDED = "..."
_TRUTHS = {"true": "1", "false": "0"}


def is_elided(instruction: Instruction) -> bool:
    return instruction.opcode == "constant" and ELIDED in instruction.literal


def _code(word: str, element: Format) -> int:
    number, _, payload = word.partition("(")
    try:
        if payload:
            sign = element.sign_mask * number.startswith("-")
            return sign | element.top_exponent_code | int(payload[:-1], 16) % element.sign_mask
        if element.is_float:
            return element.encode(float(word))
        if element.lowest <= (value := int(_TRUTHS.get(word, word))) <= element.largest:
            return value % (1 << 8 * element.size)
    except ValueError:
        pass
    raise InvalidError(f"{word[:40]} is not a literal of {element}")


def _array(words: Sequence[str], stated: TensorType) -> Array:
    codes = {word: _code(word, stated.type) for word in set(words)}
    bits = np.fromiter(map(codes.__getitem__, words), f"u{stated.type.size}", len(words))
    return bits.view(storage_dtype(stated.type)).reshape(stated.shape)


def literal_bits(constant: Instruction) -> Array:
    """Of a constant that is one array, and is written out."""
    return _array(attributes.elements(constant.literal), tensor_type(constant.shape))


def _constant(own: HloOp) -> list[Value]:
    instruction, elided = own.instruction, own.reader.elided
    types = [*map(tensor_type, instruction.shape.leaves)]
    if is_elided(instruction):
        if not elided or instruction.shape.is_tuple:
            raise NotRunnableError(
                "its elements are left out; --xla_dump_large_constants keeps them"
            )
        return [constant(own.builder, own.element, elided(instruction, types[0]))]
    words, count = attributes.elements(instruction.literal), sum(each.size for each in types)
    require(len(words) == count, f"{instruction.shape} has {count} elements, not {len(words)}")
    rest = iter(words)
    arrays = [_array([next(rest) for _ in range(each.size)], each) for each in types]
    return [constant(own.builder, t.type, a) for t, a in zip(types, arrays, strict=True)]


def _stored(shape: Shape) -> list[int]:
    return [shape.dimensions[axis] for axis in shape.major_to_minor]


def _bitcast(own: HloOp) -> Value:
    """The same bytes under another shape: into the order of memory, and out of it again."""
    [value], [source], target = own.operands, own.sources, own.instruction.shape
    builder, element, stored = own.builder, own.element, _stored(target)
    is_tiled = "T(" in source.shape.details + target.details
    if is_tiled and _stored(source.shape)[-2:] != stored[-2:]:
        raise NotRunnableError("it regroups the tiles of a layout")
    # A pred takes a byte.
    old, new = (U8 if each == BOOL else each for each in (value.type, element))
    had, wanted = value.size * old.bits, math.prod(stored) * new.bits
    has_gaps = old.is_sub_byte > source.shape.is_packed or new.is_sub_byte > target.is_packed
    if has_gaps and old.bits != new.bits:
        raise NotRunnableError("it regroups elements that leave part of their byte unused")
    require(had == wanted, f"it makes {wanted / 8:.12g} bytes of {had / 8:.12g}")
    value = builder.transpose(value, source.shape.major_to_minor)
    if value.type != element:
        value = builder.convert(value, old)
        if (parts := new.bits // old.bits) > 1:
            value = builder.reshape(value, [*stored, parts])
        value = builder.convert(builder.add(ops.Bitcast(new), value), element)
    order = [target.major_to_minor.index(axis) for axis in range(len(stored))]
    return builder.transpose(builder.reshape(value, stored), order)


RULES: dict[str, HloRule] = {"constant": _constant, "bitcast": _bitcast}
