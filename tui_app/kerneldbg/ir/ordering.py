"""Tensors that rearrange another: strided views and sorts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.errors import InputError
from kerneldbg.ir.admission import admit_axes
from kerneldbg.ir.indexes import Linear, unflatten
from kerneldbg.ir.nodes import Node, Read
from kerneldbg.ir.numbers import I64
from kerneldbg.ir.program import Compute, Tensor, axes_of

SORTS = ("sort", "argsort", "partition", "argpartition")


@dataclass(frozen=True)
class View(Tensor):
    """The memory of `source`, from `offset` on and in steps of `strides`, counted in elements."""

    source: str
    source_shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(
        name: str, base: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int = 0
    ) -> View:
        admit_axes(axes_of(shape))
        if len(strides) != len(shape):
            raise InputError(
                f"a view of {len(shape)} axes needs as many strides, not {len(strides)}"
            )
        reaches = [stride * (extent - 1) for stride, extent in zip(strides, shape, strict=True)]
        low = offset + sum(reach for reach in reaches if reach < 0)
        high = offset + sum(reach for reach in reaches if reach > 0)
        if 0 not in shape and not 0 <= low <= high < base.size:
            raise InputError(
                f"the view reaches elements {low}..{high}, but {base.name} has 0..{base.size - 1}"
            )
        return View(name, base.type, axes_of(shape), base.name, base.shape, tuple(strides), offset)

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.source,)

    def spelled(self) -> Compute:
        steps: dict[Node, int] = {
            axis.var: stride for axis, stride in zip(self.axes, self.strides, strict=True) if stride
        }
        indexes = unflatten(Linear(steps, self.offset).node(), self.source_shape)
        body = Read(self.type, self.source, tuple(indexes), origin=self.origin)
        return Compute(self.name, self.type, self.axes, body, origin=self.origin)


@dataclass(frozen=True)
class Sort(Tensor):
    """`source` in ascending order along `axis`, or flattened if that is None.

    As in NumPy, NaN comes last. Equal elements keep their order, the two zeros among them. A
    partition need only have element `kth` in place. `keys`, if named, is what the order goes by.
    """

    source: str
    kind: str
    axis: int | None
    kth: int = 0
    keys: str = ""

    @staticmethod
    def of(name: str, source: Tensor, kind: str, axis: int | None = -1, kth: int = 0) -> Sort:
        """Like NumPy's, `axis` and `kth` may count from the end."""
        shape, rank = source.shape, len(source.shape)
        if axis is None:
            shape = (source.size,)
        elif -rank <= axis < rank:
            axis %= rank
        else:
            raise InputError(f"axis {axis} is out of range for {rank} axes")
        length = shape[axis or 0]
        if not kind.endswith("partition") or not length:
            kth = 0
        elif -length <= kth < length:
            kth %= length
        else:
            raise InputError(f"kth {kth} is out of range for an axis of length {length}")
        element = I64 if kind.startswith("arg") else source.type
        return Sort(name, element, axes_of(shape), source.name, kind, axis, kth)

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.source, self.keys) if self.keys else (self.source,)

    @property
    def gives_indexes(self) -> bool:
        return self.kind.startswith("arg")

    @property
    def partitions(self) -> bool:
        return self.kind.endswith("partition")
