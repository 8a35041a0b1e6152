"""Works out from a dispatch's own addresses where its tensors lie and how its work is shared."""

from dataclasses import dataclass

import numpy as np

from kerneldbg.compilers.iree.abi import ALIGNMENT, GridAxis
from kerneldbg.compilers.iree.failure.dispatch import Export
from kerneldbg.compilers.iree.failure.packing import Packing
from kerneldbg.compilers.iree.failure.probe import Access, Probe
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.indexes import ceil_div, round_up
from kerneldbg.ir.program import Tensor
from kerneldbg.translate.llvm_dialect.model import Function


@dataclass(frozen=True)
class Place:
    tensor: Tensor
    binding: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.tensor.size * self.tensor.type.size

    def holds(self, access: Access) -> bool:
        return access.binding == self.binding and self.offset <= access.offset < self.end


@dataclass(frozen=True)
class Bindings:
    operands: tuple[Place, ...]
    result: Place
    grid: tuple[GridAxis, ...]
    # The function as workgroup 0 sees it.
    probe: Probe

    @property
    def accumulates(self) -> bool:
        """Whether it reads its result before it writes it."""
        return not next(each for each in self.probe.accesses if self.result.holds(each)).writes


def recover(function: Function, export: Export, packing: Packing, tiled: bool) -> Bindings:
    probe = Probe(function, export.counts, constants=_constants(function, export, packing))
    stores = [each for each in probe.accesses if each.writes]
    if not stores:
        raise NotRunnableError("kerneldbg cannot tell where the function writes its result")
    result = Place(packing.result, stores[0].binding, stores[0].offset)
    loads = [each for each in probe.accesses if not result.holds(each)]
    if not tiled and len({each.binding for each in loads}) == len(packing.operands):
        # Each has a binding to itself, and a load from its middle may have been hoisted.
        loads.sort(key=lambda each: (each.binding, each.offset))
    # Operands are first read in their order, and each at its start.
    operands = []
    for tensor in packing.operands:
        if not loads:
            raise NotRunnableError(f"kerneldbg cannot tell where the function reads {tensor.name}")
        operands.append(Place(tensor, loads[0].binding, loads[0].offset))
        loads = [each for each in loads if not operands[-1].holds(each)]
    known = {each.binding for each in (*operands, result)}
    if stray := next((e for e in loads if not (e.masked and e.binding in known)), None):
        raise NotRunnableError(
            f"binding {stray.binding} holds a tensor that the source op does not have, "
            "so other ops were fused with it"
        )
    return Bindings(tuple(operands), result, _grid(probe, result), probe)


def _constants(function: Function, export: Export, packing: Packing) -> tuple[int, ...]:
    """Offsets that the host would push. Any will do that keep the tensors apart."""
    sizes = (each.size * each.type.size for each in (*packing.operands, packing.result))
    stride = round_up(max(sizes), ALIGNMENT)

    def is_upper_half(number: int) -> bool:
        values = tuple(ALIGNMENT if n == number else 0 for n in range(export.constants))
        accesses = Probe(function, export.counts, constants=values).accesses
        return any(each.offset >> 32 for each in accesses)

    lower = [number for number in range(export.constants) if not is_upper_half(number)]
    return tuple(
        stride * (lower.index(n) + 1) if n in lower else 0 for n in range(export.constants)
    )


def _grid(origin: Probe, result: Place) -> tuple[GridAxis, ...]:
    """If any dimension is not one step along one axis, every box runs the whole grid."""
    counts, shape = origin.counts, result.tensor.shape
    unknown = tuple(map(GridAxis, counts))
    grid = list(unknown)
    for dimension, count in enumerate(counts):
        if count == 1:
            continue
        neighbour = tuple(int(n == dimension) for n in range(3))
        accesses = Probe(origin.function, counts, neighbour, origin.constants).accesses
        store = next((each for each in accesses if each.writes), None)
        if not (store and result.holds(store)):
            return unknown
        steps = np.unravel_index((store.offset - result.offset) // result.tensor.type.size, shape)
        moves = [(axis, int(step)) for axis, step in enumerate(steps) if step]
        if len(moves) != 1 or ceil_div(shape[moves[0][0]], moves[0][1]) != count:
            return unknown
        grid[dimension] = GridAxis(count, *moves[0])
    return tuple(grid)
