"""The buffers of one box: what it has written, over what the reference says came before it."""

import functools
import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from kerneldbg.errors import InvalidError
from kerneldbg.evaluate.arrays import encode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.program import Compute
from kerneldbg.ir.storage import storage_dtype

PAGE, PAGES, TERMS_IN_PAGE, RECENT = 256, 8192, 1 << 14, 8


class Access(NamedTuple):
    """One entry for each lane. A lane that is masked off has no position."""

    buffer: Buffer
    positions: tuple[int | None, ...]
    values: tuple[Any, ...]


class Memory:
    def __init__(self, reference: Evaluator, computed: str) -> None:
        self._reference, self._computed = reference, computed
        self._page = functools.lru_cache(PAGES)(self._fetch)
        self._page_sizes = {
            each.name: max(1, min(PAGE, TERMS_IN_PAGE // max(each.terms, 1)))
            for each in reference.program.tensors
            if isinstance(each, Compute)
        }
        self.written: dict[tuple[str, int], Any] = {}
        self.loads, self.stores = deque[Access](maxlen=RECENT), deque[Access](maxlen=RECENT)

    def _fetch(self, name: str, start: int, size: int) -> list[Any]:
        tensor = self._reference.program[name]
        values = self._reference.at(name, np.arange(start, min(start + size, tensor.size)))
        return list(encode(values, tensor.type).tolist())

    def load(self, buffer: Buffer, positions: tuple[int | None, ...]) -> tuple[Any, ...]:
        """What is masked off, or has yet to be written, is zero."""
        _check(buffer, positions, "reads")
        name, zero = buffer.name, 0.0 if buffer.type.is_float and not buffer.type.is_narrow else 0
        if buffer.role == "local" or name == self._computed:
            known = self.written.get
            values = [zero if at is None else known((name, at), zero) for at in positions]
        elif buffer.is_packed and buffer.constant:
            # The reference has it only in its first order.
            flat = buffer.constant.array.view(storage_dtype(buffer.type))
            values = [zero if at is None else flat.item(at) for at in positions]
        else:
            size = self._page_sizes.get(name, PAGE)
            values = [
                zero if at is None else self._page(name, at - at % size, size)[at % size]
                for at in positions
            ]
        self.loads.append(access := Access(buffer, positions, tuple(values)))
        return access.values

    def store(self, access: Access) -> None:
        _check(access.buffer, access.positions, "writes")
        for position, value in zip(access.positions, access.values, strict=True):
            if position is not None:
                self.written[access.buffer.name, position] = value
        self.stores.append(access)


def _check(buffer: Buffer, positions: tuple[int | None, ...], verb: str) -> None:
    size = math.prod(buffer.shape)
    for at in positions:
        if at is not None and not 0 <= at < size:
            raise InvalidError(f"it {verb} element {at} of {buffer.name}, which has {size}")
