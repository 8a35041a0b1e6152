"""One line of a manifest: a sort, the input that it was run on, and the digests of its outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kerneldbg.caches import cached_property
from kerneldbg.ir.ordering import Sort, View
from kerneldbg.ir.program import Program
from kerneldbg.native.shared import Array


@dataclass(eq=False)
class Case:
    """`program` has one input, which `view` reads, and outputs in the order of the digests."""

    # As the manifest spells it.
    dtype: str
    profile: int | None
    description: str
    program: Program
    # Makes `base`.
    fill: Callable[[], Array]
    digests: tuple[str, ...] = ()
    # Its input comes from the built-in recipe, and not from a file.
    assumed: bool = True
    # All the cases of its manifest, itself among them.
    siblings: list["Case"] = field(default_factory=list, repr=False)

    @cached_property
    def base(self) -> Array:
        """The input buffer, flat. Narrow floats are unsigned integers holding their bits."""
        return self.fill()

    @property
    def view(self) -> View:
        return next(each for each in self.program.tensors if isinstance(each, View))

    @property
    def sorts(self) -> list[Sort]:
        return [each for each in self.program.tensors if isinstance(each, Sort)]
