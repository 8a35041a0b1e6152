"""Notes what enters the kernels that a model launches, each time that it launches them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.nodes import cast, index, op
from kerneldbg.ir.numbers import INDEX
from kerneldbg.mlir.operation import Operation
from kerneldbg.native.shared import Array
from kerneldbg.translate.running.emitter import BYTE
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.values import Shaped, Value

MOST_BYTES, WORD = 128 << 20, 8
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

    def read(self, words: Array) -> tuple[dict[Operation, list[Noted]], bool]:
        """What each op gave each time, and whether that is all. `words` started as zeros."""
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
            at += -(-number // WORD) * is_tensor
        return found, not words[_FULL]
