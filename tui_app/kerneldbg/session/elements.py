"""The numbers of one tensor beside its partner's, and what can be said of them at a glance."""

import contextlib
from dataclasses import dataclass

import numpy as np

from kerneldbg.check.result import number
from kerneldbg.errors import InputError
from kerneldbg.evaluate.arrays import distance, same
from kerneldbg.ir.nodes import Axis
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array
from kerneldbg.phrases import counted

Index = tuple[int, ...]


@dataclass(frozen=True)
class Elements:
    type: Format
    axes: tuple[Axis, ...]
    # Its own values, then its partner's if it has one, and the statistics of each.
    sides: tuple[Array, ...]
    statistics: tuple[str, ...]
    # The most characters that an element takes in brief.
    width: int
    # How many elements are not their partners', by rounding or otherwise, and the furthest off.
    differing: int = 0
    furthest: Index | None = None

    @staticmethod
    def of(
        element: Format, axes: tuple[Axis, ...], ours: Array, theirs: Array | None
    ) -> "Elements":
        sides = (ours,) if theirs is None else (ours, theirs)
        count, furthest = 0, None
        if theirs is not None and (count := int(np.count_nonzero(~same(ours, theirs)))):
            at = np.unravel_index(distance(ours, theirs).argmax(), ours.shape)
            furthest = tuple(map(int, at))
        statistics, width = tuple(map(_statistics, sides)), max(map(_width, sides))
        labels = (len(str(end)) for each in axes for end in (each.start, each.stop - 1))
        return Elements(element, axes, sides, statistics, max([width, *labels]), count, furthest)

    @property
    def comparison(self) -> str:
        if not self.sides[1:]:
            return ""
        if self.furthest is None:
            return "Every element is the same in both stages."
        most = distance(*(np.asarray(each[self.furthest]) for each in self.sides))
        return f"{self.differing:,} of {self.sides[0].size:,} differ (≠), by up to {most:.3g}."

    def index(self, text: str) -> Index:
        """From an index as the user types it."""
        words = text.strip(" []()").replace(",", " ").split()
        with contextlib.suppress(ValueError):
            pairs = [*zip(map(int, words), self.axes, strict=True)]
            if all(axis.start <= at < axis.stop for at, axis in pairs):
                return tuple(at - axis.start for at, axis in pairs)
        ranges = ", ".join(f"{each.start}..{each.stop - 1}" for each in self.axes)
        raise InputError(f"{text} is not an index within [{ranges}].")

    def spelled(self, side: int, index: Index) -> str:
        return number(self.sides[side][index].item(), self.type)

    def brief(self, side: int, index: Index) -> str:
        return _brief(self.sides[side][index].item())

    def differs(self, index: Index) -> bool:
        return bool(self.differing) and not same(self.sides[0][index], self.sides[1][index])


def _brief(value: float) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(int(value))


def _width(values: Array) -> int:
    if values.dtype.kind == "f" and not np.all((values == values.round()) & (abs(values) < 1e5)):
        return len("-1.2345e-100" if values.itemsize > 4 else "-1.2345e-10")
    return max(2, *(len(_brief(e.item())) for e in (values.min(initial=0), values.max(initial=0))))


def _statistics(values: Array) -> str:
    """The range, the mean and the deviation are those of the finite elements."""
    kinds = {"NaN": np.isnan(values), "infinite": np.isinf(values)}
    parts = [f"{n:,} {kind}" for kind, each in kinds.items() if (n := np.count_nonzero(each))]
    if (finite := values[np.isfinite(values)]).size:
        with np.errstate(all="ignore"):
            mean, deviation = finite.mean(dtype=np.float64), finite.std(dtype=np.float64)
        low, high = _brief(finite.min().item()), _brief(finite.max().item())
        parts.append(f"{low} to {high}, mean {mean:.3g}, std {deviation:.3g}")
    if zeros := np.count_nonzero(values == 0):
        parts.append(counted(int(zeros), "zero"))
    return ", ".join(parts)
