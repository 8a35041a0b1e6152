"""For passes that give their nests local buffers."""

from collections.abc import Callable
from dataclasses import replace

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.loops import Kernel, Nest
from kerneldbg.ir.names import Names
from kerneldbg.ir.numbers import Format


class Locals:
    def __init__(self, kernel: Kernel) -> None:
        self._names = Names(buffer.name for buffer in kernel.buffers)
        self.buffers: list[Buffer] = []

    def new(self, wanted: str, element: Format, shape: tuple[int, ...]) -> Buffer:
        buffer = Buffer(self._names.fresh(wanted), element, shape, "local")
        self.buffers.append(buffer)
        return buffer


def map_with_locals(kernel: Kernel, change: Callable[[Nest, Kernel, Locals], Nest]) -> Kernel:
    """Changes each nest, and declares the buffers that `change` asked for."""
    made = Locals(kernel)
    changed = kernel.map(lambda nest: change(nest, kernel, made))
    return replace(changed, buffers=(*kernel.buffers, *made.buffers))
