from dataclasses import dataclass, replace

from kerneldbg.ir.loops import Kernel
from kerneldbg.lower.base import Pass


@dataclass(frozen=True)
class Parallelise(Pass):
    """Lets several threads take the boxes of each nest.

    serial C[i_lo:i_hi]   ->   parallel C[i_lo:i_hi]

    `threads` caps their number, and 0 leaves that to --threads.
    """

    name = "parallelise"
    threads: int = 0

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(
            lambda nest: replace(nest, threads=self.threads) if nest.threads is None else nest
        )
