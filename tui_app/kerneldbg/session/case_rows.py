"""A case's input and outputs, cut into the rows that are sorted."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerneldbg.check.result import Reproduction
from kerneldbg.evaluate.arrays import same
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array
from kerneldbg.trace.case import Case

_LABELS = {"sort": "sorted", "argsort": "indices"}


class Series(NamedTuple):
    """`values` has a row for each sorted row. A fault's output also says where it is `wrong`."""

    label: str
    type: Format
    values: Array
    wrong: Array | None = None


@dataclass(frozen=True)
class CaseRows:
    shape: tuple[int, ...]
    axis: int | None
    series: list[Series]
    # The rows in which the fault's output is not the right one.
    wrong_rows: Array

    @staticmethod
    def of(case: Case, comparison: Reproduction | None) -> "CaseRows":
        view, axis = case.view, case.sorts[0].axis
        reference = Evaluator(case.program, {view.source: case.base[None]})
        length = view.size if axis is None else view.shape[axis]

        def rows(values: Array) -> Array:
            along = values if axis is None else np.moveaxis(values.reshape(view.shape), axis, -1)
            return along.reshape(1 if axis is None else math.prod(along.shape[:-1]), length)

        series = [Series("input", view.type, rows(reference.whole(view.name)[0]))]
        wrong_rows = np.zeros(len(series[0].values), bool)
        for sort in case.sorts:
            # A manifest's partitions repeat its sorts, so they are shown only if they alone differ.
            if sort.partitions and (not comparison or wrong_rows.any()):
                continue
            known = comparison.right.get(sort.name) if comparison else None
            right = rows(reference.whole(sort.name)[0] if known is None else known)
            series.append(Series(_LABELS.get(sort.kind, sort.kind), sort.type, right))
            if comparison and sort.name in comparison.faulty:
                faulty = rows(comparison.faulty[sort.name])
                wrong = ~same(right, faulty)
                series.append(Series("  recorded", sort.type, faulty, wrong))
                wrong_rows |= wrong.any(axis=1)
        return CaseRows(view.shape, axis, series, np.flatnonzero(wrong_rows))

    @property
    def count(self) -> int:
        return len(self.series[0].values)

    @property
    def length(self) -> int:
        return int(self.series[0].values.shape[1])

    def name(self, row: int) -> str:
        """As NumPy would slice it from the view."""
        if self.axis is None:
            return "flattened"
        others = self.shape[: self.axis] + self.shape[self.axis + 1 :]
        index = [str(row // math.prod(others[n + 1 :]) % size) for n, size in enumerate(others)]
        index.insert(self.axis, ":")
        return f"[{', '.join(index)}]"

    def first_wrong(self, row: int) -> int:
        masks = [each.wrong[row] for each in self.series if each.wrong is not None]
        return int(np.any(masks, axis=0).argmax())
