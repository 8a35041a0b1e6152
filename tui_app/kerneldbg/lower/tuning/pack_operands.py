import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.loops import For, Kernel, Nest, Statement, Store
from kerneldbg.ir.nodes import Node, Read, reads, variables
from kerneldbg.lower.base import Pass
from kerneldbg.lower.locals import Locals, map_with_locals
from kerneldbg.lower.tuning.model import PACKING_REUSE
from kerneldbg.lower.tuning.nests import (
    iterations_before,
    peel,
    source_of,
    span,
    stride,
    with_role,
    wrap,
)

LARGEST_BYTES = 16 << 20
# An operand that is only broadcast gains less from a copy, unless the copy converts or pads it.
PLAIN_ROW_REUSE = 128
# And less again if tiles can read it well where it lies.
STREAMED_ROW_REUSE = 512
# Addresses this far apart compete for one set of the nearest cache.
WAY_BYTES = 4096
# Fewer neighbouring elements than this are not worth copying as vectors.
SHORTEST_RUN = 8


@dataclass(frozen=True)
class PackOperands(Pass):
    """Copies each block of an operand into the order in which tiles read it, converting it once.

    f32(B[n, k])   ->   P[n//16, k, n%16],  after  for n, k: P[n//16, k, n%16] = f32(B[n, k])
    """

    name = "pack-operands"

    def apply(self, kernel: Kernel) -> Kernel:
        return map_with_locals(kernel, _packed)


def _packed(nest: Nest, kernel: Kernel, local_buffers: Locals) -> Nest:
    box, tile = peel(nest.body)
    if with_role(box, "blocks of rows") and len(tile) > 1:
        return _Packing(kernel, nest, local_buffers).nest()
    return nest


class _Packing:
    def __init__(self, kernel: Kernel, nest: Nest, local_buffers: Locals) -> None:
        self._kernel, self._nest, self._locals = kernel, nest, local_buffers
        self._box, self._tile = peel(nest.body)
        self._copies: dict[str, list[Statement]] = {}
        self._packed: dict[Node, Node] = {}

    def nest(self) -> Nest:
        body = tuple(map(self._reading_packed, self._tile))
        for loop in reversed(self._box):
            body = wrap([loop], *self._copies.get(loop.name, ()), *body)
        return replace(self._nest, body=body)

    def _reading_packed(self, statement: Statement) -> Statement:
        loops, (update, *_) = peel((statement,))
        if not (isinstance(update, Store) and update.value.children[:1] == (update.target,)):
            return statement
        if not with_role(loops, "unrolled"):
            # An epilogue reads each of its operands once.
            return statement
        term = self._pack(update.value.children[1], [*self._box, *loops])
        return wrap(
            loops, replace(update, value=update.value.with_children((update.target, term)))
        )[0]

    def _pack(self, node: Node, loops: list[For]) -> Node:
        """Replaces the largest parts of `node` that belong to one side of the contraction."""
        if node not in self._packed and reads(node):
            for host in self._hosts(node):
                inside = loops[loops.index(host) + 1 :]
                if (copy := self._copy(node, host, inside)) is not None:
                    self._packed[node] = copy
        if node in self._packed or isinstance(node, Read):
            return self._packed.get(node, node)
        return node.with_children(tuple(self._pack(child, loops) for child in node.children))

    def _hosts(self, operand: Node) -> Iterator[For]:
        """The block loop in which to copy `operand`, if that is worth doing."""
        if isinstance(operand, Read) and self._kernel[operand.tensor].is_packed:
            return
        uses = variables(operand)
        by_role = {loop.role: loop for loop in self._box}
        reuse = math.prod(axis.extent for axis in self._nest.axes if axis.name not in uses)
        on_rows, on_columns = by_role["rows"].name in uses, by_role["columns"].name in uses
        if on_columns and not on_rows and reuse >= PACKING_REUSE:
            yield by_role.get("blocks of depth") or by_role["blocks of columns"]
        elif on_rows and not on_columns:
            plain = isinstance(operand, Read) and not operand.mask
            least = PLAIN_ROW_REUSE if plain else PACKING_REUSE
            if plain and self._streams(operand, by_role["rows"]):
                least = STREAMED_ROW_REUSE
            if by_role["blocks of columns"].step >= least:
                yield by_role["blocks of rows"]

    def _streams(self, operand: Node, rows: For) -> bool:
        """Whether each of a tile's rows has cache lines of its own, in different sets."""
        apart = stride(source_of(operand, self._kernel), rows.name, self._kernel) or 0
        return apart >= SHORTEST_RUN and apart * operand.type.size % WAY_BYTES != 0

    def _copy(self, operand: Node, host: For, inside: list[For]) -> Read | None:
        loops = [loop for loop in inside if loop.name in variables(operand)]
        if any(span(loop) is None for loop in loops):
            return None
        # Each row of a tile is contiguous along the depth, and each column along its lanes.
        order = {"rows": 0, "columns": 0, "unrolled": 1, "": 2, "lanes": 3}
        loops.sort(key=lambda loop: order[loop.role])
        shape = tuple(ceil_div(span(loop) or 0, loop.step) for loop in loops)
        if math.prod(shape) * operand.type.size > LARGEST_BYTES:
            return None
        source = source_of(operand, self._kernel)
        buffer = self._locals.new(f"{source.tensor}_packed", operand.type, shape)
        element = replace(buffer[map(iterations_before, loops)], origin=operand.origin)
        store = Store(element, operand, origin=operand.origin)
        self._copies.setdefault(host.name, []).extend(wrap(self._copying(loops, source), store))
        return element

    def _copying(self, loops: list[For], source: Read) -> list[For]:
        """The copy follows the source's memory if it can, with vectors along it."""
        tiles = loops[0]
        rest = [replace(loop, role="") for loop in loops[1:]]
        for loop in reversed(rest):
            if stride(source, loop.name, self._kernel) == 1 and (span(loop) or 0) >= SHORTEST_RUN:
                rest.remove(loop)
                return [tiles, *rest, replace(loop, role="lanes")]
        return [tiles, *rest]
