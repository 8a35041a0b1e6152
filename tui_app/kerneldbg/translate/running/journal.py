"""Notes what enters the kernels that a model launches, each time that it launches them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.nodes import cast, index, op
from kerneldbg.ir.numbers import INDEX
from kerneldbg.mlir.operation import Operation
from kerneldbg.native.shared import Array
from kerneldbg.translate.running.emitter import BYTE
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.tracer import Tracer
from kerneldbg.translate.running.values import Shaped, Value, shaped, static

MOST_BYTES, WORD = 128 << 20, 8
NO_BYTES = np.zeros(0, np.uint8)
# In words: the length of what follows, whether more would not fit, and then the entries.
_LENGTH, _FULL, _ENTRIES = range(3)

# By its name, an integer or the bytes of a tensor.
Noted = dict[str, int | Array]


class Journal:
    """An observer of `entrances`, whose results and integer operands it writes to `buffer`.

    An entry is the number of a value, and either that integer or a count of bytes and the bytes.
    """

    buffer = Buffer("kerneldbg_journal", INDEX, (MOST_BYTES // WORD,), "output")

    def __init__(self, entrances: Sequence[Operation]) -> None:
        self._entrances = set(entrances)
        self._values: list[tuple[Operation, str, bool]] = []
        self._words: Shaped | None = None

    def __call__(self, machine: Machine, operation: Operation, name: str, value: Value) -> None:
        if operation not in self._entrances:
            return
        if not self._words:
            self._words = machine.buffer(self.buffer)
        for each, noted in {
            name: value,
            **{n: machine.value(n) for n in operation.operands},
        }.items():
            self._write(machine, self._words, noted)
            self._values.append((operation, each, isinstance(noted, Shaped)))

    def _write(self, machine: Machine, words: Shaped, value: Value) -> None:
        is_tensor = isinstance(value, Shaped)
        number = machine.bytes_in(value) if isinstance(value, Shaped) else cast(value, INDEX)
        start = machine.let(words[[_LENGTH]] + _ENTRIES)
        end = machine.let(start + 2 + ((number + WORD - 1) // WORD if is_tensor else 0))
        with machine.when(op("gt", end, words.sizes[0])):
            machine.store(words[[_FULL]], index(1))
        with machine.when(op("eq", words[[_FULL]], 0)):
            machine.store(words[[_LENGTH]], end - _ENTRIES)
            machine.store(words[[start]], index(len(self._values)))
            machine.store(words[[start + 1]], number)
            if isinstance(value, Shaped):
                room = machine.base(machine.address(replace(words, offset=start + 2)))
                source = machine.base(machine.address(value))
                machine.copy(*(Shaped.dense(BYTE, each, [number]) for each in (source, room)))

    def read(self, outputs: Sequence[Array]) -> tuple[dict[Operation, list[Noted]], bool]:
        """What each op gave each time, and whether that is all. Its buffer started as zeros."""
        [words] = outputs
        found: defaultdict[Operation, list[Noted]] = defaultdict(list)
        at = _ENTRIES
        while at < _ENTRIES + words[_LENGTH]:
            operation, name, is_tensor = self._values[words[at]]
            number, at = int(words[at + 1]), at + 2
            if name in operation.results:
                found[operation].append({})
            found[operation][-1][name] = (
                words[at:].view("u1")[:number].copy() if is_tensor else number
            )
            at += ceil_div(number, WORD) * is_tensor
        return found, not words[_FULL]


class TracedJournal:
    """The same of a model that is traced. Its tensors become further outputs of the graph."""

    def __init__(self, entrances: Sequence[Operation]) -> None:
        self._entrances = set(entrances)
        self._entries: list[tuple[Operation, Noted, str]] = []
        self._bytes = 0

    def __call__(self, machine: Machine, operation: Operation, name: str, value: Value) -> None:
        if operation not in self._entrances or self._bytes > MOST_BYTES:
            return
        assert isinstance(machine, Tracer)
        values = {name: value, **{n: machine.value(n) for n in operation.operands}}
        noted: Noted = {
            n: NO_BYTES if isinstance(each, Shaped) else static(machine.let(cast(each, INDEX)))
            for n, each in values.items()
        }
        is_read = isinstance(value, Shaped) and "<writeonly:" not in operation.result_types[0].text
        if is_read:
            self._bytes += static(machine.bytes_in(shaped(value)))
            machine.noted.append(machine.tensor(value))
        self._entries.append((operation, noted, name if is_read else ""))

    def read(self, outputs: Sequence[Array]) -> tuple[dict[Operation, list[Noted]], bool]:
        """Given the stored bits of the graph's outputs, which start with those that it noted."""
        found: defaultdict[Operation, list[Noted]] = defaultdict(list)
        tensors = (each.reshape(-1).view("u1") for each in outputs)
        for operation, noted, name in self._entries:
            found[operation].append(noted | {name: next(tensors)} if name else noted)
        return found, self._bytes <= MOST_BYTES
