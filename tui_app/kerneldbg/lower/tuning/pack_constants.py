import math
import weakref
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import evaluate, is_static
from kerneldbg.ir.loops import For, Kernel, Nest, Store
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Node, Read, variables
from kerneldbg.ir.program import Constant, axes_of
from kerneldbg.lower.base import Pass
from kerneldbg.lower.tuning.model import PACKING_REUSE
from kerneldbg.lower.tuning.nests import extent, iterations_before, peel, with_role, wrap
from kerneldbg.native.shared import Array, storage_dtype

# A copy may exceed its constant by this factor: by padding, but not by repeating a sliding window.
MOST_GROWTH = 1.5
# Kernels that lay a constant out alike share the copy, and so the worker maps it once.
_copies: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class PackConstants(Pass):
    """Lays out constant weights in the order in which tiles read them, once and before any run.

    W[k, n + j]   ->   W_packed[n//16, k, j]
    """

    name = "pack-constants"

    def apply(self, kernel: Kernel) -> Kernel:
        packing = _Packing(kernel)
        packed = kernel.map(packing.nest)
        if not packing.buffers:
            return kernel
        unused = packing.sources.difference(*(nest.buffers for nest in packed.nests))
        kept = (each for each in kernel.buffers if each.name not in unused)
        return replace(packed, buffers=(*kept, *packing.buffers.values()))


class _Packing:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._names = Names(buffer.name for buffer in kernel.buffers)
        self.buffers: dict[object, Buffer] = {}
        self.sources: set[str] = set()

    def nest(self, nest: Nest) -> Nest:
        box, tile = peel(nest.body)
        loops, inner = peel(tile[1:2])
        sides = [loop for loop in box if loop.role in ("rows", "columns") and loop.spans_box]
        match inner:
            case (Store() as update,) if len(sides) == 2 and with_role(loops, "lanes"):
                if any(each.step > 1 for each in loops):
                    # Its lanes lie along the sum, and read neighbours as it is.
                    return nest
                total, term = update.value.children
                operands = (self._packed(e, nest, [*box, *loops]) for e in term.children)
                value = update.value.with_children((total, term.with_children(tuple(operands))))
                body = tile[0], *wrap(loops, replace(update, value=value)), *tile[2:]
                return replace(nest, body=wrap(box, *body))
        return nest

    def _packed(self, read: Node, nest: Nest, around: list[For]) -> Node:
        if not (isinstance(read, Read) and (source := self._kernel[read.tensor].constant)):
            return read
        uses = variables(read)
        reuse = math.prod(axis.extent for axis in nest.axes if axis.name not in uses)
        loops = [loop for loop in around if loop.name in uses]
        one_sided = sum(loop.role in ("rows", "columns") for loop in loops) == 1
        is_known = not read.padding and all(map(is_static, read.children))
        if not (is_known and one_sided and reuse >= PACKING_REUSE):
            return read
        places = [_places(loop, nest) for loop in loops]
        shape = tuple(map(len, places))
        if not 0 < math.prod(shape) <= MOST_GROWTH * source.size:
            return read
        grid = dict(zip((loop.name for loop in loops), places, strict=True))
        key = source.identity, read, *grid.items()
        if key not in self.buffers:
            if (array := _copies.get(key)) is None:
                array = _copies[key] = _gathered(source, read, grid)
                # While the copy lives, no other array may take the identity of its source.
                weakref.finalize(array, id, source.array)
            name = self._names.fresh(f"{read.tensor}_packed")
            constant = Constant(name, read.type, axes_of(shape), array, origin=source.origin)
            self.buffers[key] = Buffer(name, read.type, shape, "constant", constant, is_packed=True)
        self.sources.add(read.tensor)
        indexes = (iterations_before(loop, loop.spans_box) for loop in loops)
        return replace(self.buffers[key][indexes], origin=read.origin)


def _places(loop: For, nest: Nest) -> range:
    start = 0 if loop.spans_box else evaluate(loop.start, {})
    return range(start, start + extent(loop, nest), loop.step)


def _gathered(source: Constant, read: Read, grid: dict[str, range]) -> Array:
    """What `read` gives at each point of `grid`."""
    values = dict(zip(grid, np.ix_(*grid.values()), strict=True))
    ends = zip(read.indexes, source.shape, strict=True)
    indexes = tuple(np.clip(evaluate(index, values), 0, size - 1) for index, size in ends)
    array = np.empty(tuple(map(len, grid.values())), storage_dtype(source.type))
    array[...] = source.array.view(array.dtype)[indexes]
    if read.mask:
        array[~np.broadcast_to(evaluate(read.mask, values), array.shape)] = 0
    return array
