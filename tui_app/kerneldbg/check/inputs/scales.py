"""Block scales among the inputs. Any bits at all would give sums of infinities or of zeros."""

from collections.abc import Sequence

import numpy as np

from kerneldbg.evaluate.arrays import decode
from kerneldbg.ir.nodes import Op, Read, reads
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.native.shared import Array

BLOCKS = (16, 32)
SMALLEST, LARGEST = 1 / 8, 4


def block_scales(tensors: Sequence[Tensor], program: Program | None) -> dict[str, Format]:
    """The format of each, which may have come as a byte that the program reinterprets."""
    blocks = {each.size // n for each in tensors if each.type.is_sub_byte for n in BLOCKS}
    reinterpreted = _reinterpreted(program) if program else {}
    found = {}
    for each in (each for each in tensors if each.type.bits == 8):
        element = reinterpreted.get(each.name, each.type)
        if not element.has_zero or (element.is_float and each.size in blocks):
            found[each.name] = element
    return found


def _reinterpreted(program: Program) -> dict[str, Format]:
    found = {
        read.tensor: node.type
        for node in program.nodes()
        if isinstance(node, Op) and node.name == "bitcast" and node.type.is_float
        for read in reads(node)
        if read.type.bits == node.type.bits
    }
    for each in reversed(program.definitions):
        if each.name in found and isinstance(each, Compute) and isinstance(each.body, Read):
            found[each.body.tensor] = found[each.name]
    return found


def vary(stored: Array, element: Format, whole_up_to: int | None, seed: list[int]) -> None:
    """Gives them ordinary sizes, each unlike its neighbours along every axis. Signs stay."""
    codes = np.arange(element.largest_code + 1, dtype=np.uint8)
    values = decode(codes, element)
    if whole_up_to is None:
        levels = codes[(values >= SMALLEST) & (values <= LARGEST)]
    else:
        levels = codes[(values >= 1) & (values <= max(whole_up_to, 2)) & (values % 1 == 0)]
    random = np.random.default_rng(seed)
    # One walk for each axis, none of whose steps is a multiple of the number of levels.
    walks = (random.integers(1, len(levels), extent).cumsum() for extent in stored.shape)
    places = sum(np.ix_(*walks), np.zeros((), int)) % len(levels)
    bits = stored.view(np.uint8)
    bits[...] = levels[places] | bits & element.sign_bit
