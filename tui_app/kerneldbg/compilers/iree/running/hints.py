"""What the hints in a dispatch function tell of the integers that the host passes to it."""

import re
from collections.abc import Mapping

from kerneldbg.mlir.attributes import attribute
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.tokens import spell

_SAME_NUMBER = ("arith.index_cast", "arith.index_castui", "arith.extui", "util.assume.int")


class KnownIntegers:
    """The integers of the first call of a dispatch, as far as its hints tell them.

    `pushed` are the arguments that are push constants.
    """

    def __init__(self, function: Operation, pushed: list[str]) -> None:
        assert function.body
        ops = list(walk(function.body.operations))
        self._makers = {name: op for op in ops for name in op.results}
        self._ordinals = {name: n for n, name in enumerate(pushed)}
        self._hints: dict[str, int] = {}
        self._listed: dict[str, frozenset[int]] = {}
        self.constants: dict[int, int] = {}
        for item in function.groups("(")[0].items if function.groups("(") else ():
            if isinstance(hints := attribute(item[3:], {}), dict) and "stream.values" in hints:
                self._learn(str(item[0]), hints["stream.values"][0])
                self._listed[str(item[0])] = frozenset(hints["stream.values"])
        for op in ops:
            if op.name == "hal.interface.constant.load":
                self._ordinals[op.results[0]] = op.number("ordinal")
                if found := re.search(r"values\W+(\d+)", spell(op.pieces)):
                    self._learn(op.results[0], int(found[1]))
            elif op.name == "util.assume.int":
                self._learn_assumed(op)

    def pin(self, values: Mapping[str, int]) -> None:
        """Takes those of a call that was seen, whatever the hints say."""
        self._hints |= values
        self.constants |= {n: values[name] for name, n in self._ordinals.items() if name in values}

    def _learn_assumed(self, op: Operation) -> None:
        """Each operand has a hint for every call, of which the first may pin it down."""
        _, *hints = re.split(r"\[\s*#" if op.generic else "%", spell(op.pieces))
        for name, own in zip(op.operands, hints, strict=False):
            first = re.search(r"<[^<>]*>", own)
            if first and (pinned := re.search(r"umin = (\d+), umax = \1\b", first[0])):
                self._learn(name, int(pinned[1]))

    def _source(self, name: str) -> str | None:
        op = self._makers.get(name)
        return op.operands[op.results.index(name)] if op and op.name in _SAME_NUMBER else None

    def _learn(self, name: str, value: int) -> None:
        """Follows a value back to the constants that it is made of: `low | high << 32`."""
        self._hints[name] = value
        op = self._makers.get(name)
        if name in self._ordinals:
            self.constants[self._ordinals[name]] = value
        elif source := self._source(name):
            self._learn(source, value)
        elif op and op.name == "arith.ori":
            for half in op.operands:
                shift = self._makers.get(half)
                if shift and shift.name == "arith.shli":
                    self._learn(shift.operands[0], value >> 32)
                else:
                    self._learn(half, value & 0xFFFFFFFF)

    def ordinals(self, name: str) -> set[int]:
        """The constants that a value is made of."""
        if name in self._ordinals:
            return {self._ordinals[name]}
        if source := self._source(name):
            return self.ordinals(source)
        op = self._makers.get(name)
        halves = op.operands if op and op.name in ("arith.ori", "arith.shli") else ()
        return {ordinal for half in halves for ordinal in self.ordinals(half)}

    def in_all_calls(self, name: str) -> frozenset[int]:
        """Empty unless it is an argument that lists them."""
        source = self._source(name)
        return self.in_all_calls(source) if source else self._listed.get(name, frozenset())

    def value(self, name: str) -> int | None:
        op = self._makers.get(name)
        if op and op.name == "arith.constant":
            return int(op.attributes["value"])
        if op and op.name.endswith("workload.ordinal") and name not in self._hints:
            return self.value(op.operands[0])
        source = self._source(name)
        return self._hints.get(name, self.value(source) if source else None)
