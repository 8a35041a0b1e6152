"""The buffers that a function reads and writes, and whether two stages agree on them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.numbers import U32, Format
from kerneldbg.ir.signature import Packing, Storage
from kerneldbg.ir.signature import Port as Layout
from kerneldbg.mlir.types import fits

Access = Literal["read", "write", "both"]
# The input that chooses among `Interface.calls`. They repeat, so any number will do.
WHICH_CALL = Buffer("call", U32, (), "input")


@dataclass(frozen=True)
class Port:
    """An argument, a result, or a tensor that lies `offset` bytes into a binding.

    A size or an offset is None where the stage does not say it.
    """

    name: str
    type: Format
    sizes: tuple[int | None, ...]
    access: Access
    binding: int | None = None
    offset: int | None = 0
    # Its type has an encoding, which a later pass turns into another layout.
    encoded: bool = False
    # Its place among the subspans, in the order of the function's text.
    order: int = 0
    # A memref argument, which its caller sees again.
    lent: bool = False
    # That layout, once the encoding spells it out.
    storage: Storage | None = None
    # Where its offset is passed to it, the offsets of all its calls, if the stage lists them.
    offsets: frozenset[int] = field(default=frozenset(), compare=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in self.sizes)

    @property
    def packing(self) -> Packing | None:
        """In its binding. Its buffers hold a value to a byte."""
        return None if self.binding is None else Packing.of(self.type)

    @property
    def bytes(self) -> int:
        count = math.prod(self.shape)
        return self.packing.bytes(count) if self.packing else count * self.type.size

    @property
    def end(self) -> int:
        return (self.offset or 0) + self.bytes

    @property
    def buffers(self) -> list[Buffer]:
        """Its input, its output, or both in that order."""
        read = Buffer(self.name, self.type, self.shape, "input")
        name = f"{self.name}_out" if self.access == "both" else self.name
        written = Buffer(name, self.type, self.shape, "output")
        return {"read": [read], "write": [written], "both": [read, written]}[self.access]

    def continues(self, earlier: Port) -> bool:
        """Whether it can be the same bytes as a port of an earlier stage."""
        # One side names the values that share bytes, and the other only their bits.
        is_packed = bool(self.packing or earlier.packing)
        is_bitcast = is_packed and not (self.type.is_float and earlier.type.is_float)
        is_another_float = self.type != earlier.type and self.type.is_float and not is_bitcast
        if self.binding != earlier.binding or is_another_float:
            return False
        if earlier.encoded and not self.encoded and self.sizes != earlier.sizes:
            return False
        if self.binding is None and None in self.sizes and len(self.sizes) == len(earlier.sizes):
            return self.type.size == earlier.type.size and fits(earlier.sizes, self.sizes)
        # A flattened subspan may start where its binding does.
        is_flat = self.binding is not None and len(self.sizes) == 1 and None not in earlier.sizes
        if is_flat and (self.sizes == (None,) or (self.offset == 0 and self.end == earlier.end)):
            return True
        # One shape may only split or merge the axes of the other.
        ours, theirs = ({1, *itertools.accumulate(e.shape, operator.mul)} for e in (self, earlier))
        is_reshaped = self.type.size == earlier.type.size and (ours <= theirs or theirs <= ours)
        return (
            self.offset in (None, earlier.offset or 0)
            and self.bytes == earlier.bytes
            and (is_reshaped or (is_bitcast and self.packing != earlier.packing))
        )


@dataclass(frozen=True)
class Interface:
    """`constants` are the push constants of a dispatch that are known, by their ordinal."""

    ports: tuple[Port, ...]
    constants: Mapping[int, int] = field(default_factory=dict, hash=False)
    # The outputs that hold what it prints.
    printed: tuple[Buffer, ...] = ()
    # The constants that are neither zero nor offsets, and so may bear on the answer.
    operands: tuple[int, ...] = ()
    # The globals that it stores to, by symbol. What they end up holding is an output.
    stored: tuple[tuple[str, Buffer], ...] = ()
    # The name of a `Convention`. Empty where its buffers are its arguments and results.
    convention: str = ""
    # The host code that passes its buffers is settled, so passes must leave them where they are.
    settled: bool = field(default=False, compare=False)
    # Where it serves several calls, theirs. They differ from it only in offsets and constants.
    calls: tuple[Interface, ...] = ()
    # For each result, the position of the argument in which a later stage leaves it, if in any.
    holders: tuple[int | None, ...] = ()

    @property
    def is_dispatch(self) -> bool:
        return any(port.binding is not None for port in self.ports)

    @property
    def is_final(self) -> bool:
        """Whether no later stage may lay them out anew, as it may an encoding or a narrow type."""
        return self.settled and not any(p.encoded or p.type.bits % 8 for p in self.ports)

    @property
    def buffers(self) -> list[Buffer]:
        own = [buffer for port in self.ports for buffer in port.buffers]
        own += [buffer for _, buffer in self.stored]
        return [*own, *self.printed, *[WHICH_CALL] * bool(self.calls)]

    def updating(self, arguments: Collection[int]) -> Interface:
        """With the memrefs at these positions as outputs, whether or not it writes to them."""
        ports = (
            replace(port, access="both") if port.lent and n in arguments else port
            for n, port in enumerate(self.ports)
        )
        return replace(self, ports=tuple(ports))

    def continues(self, earlier: Interface) -> bool:
        """Whether a stage with this interface can run on the buffers of `earlier`."""
        if not self.is_dispatch:
            pairs = zip(self.ports, earlier.ports, strict=False)
            return len(self.ports) == len(earlier.ports) and all(
                ours.continues(theirs) and (ours.access == "write") == (theirs.access == "write")
                for ours, theirs in pairs
            )
        return (
            all(earlier.constants.get(n, 0) == value for n, value in self.constants.items())
            and all(any(map(port.continues, earlier.ports)) for port in self.ports)
            and all(any(port.continues(each) for port in self.ports) for each in earlier.ports)
        )

    def packed(
        self, before: Interface, after: Interface
    ) -> tuple[Interface, tuple[Layout, ...]] | None:
        """The same tensors, and their layouts, after a pass that applies those of `before`.

        None if that is not all that has changed.
        """
        ports, layouts = [], []
        for port in self.ports:
            was = next((each for each in before.ports if each.continues(port)), None)
            if was and was.storage and was.sizes == port.sizes:
                layouts += [replace(Layout.of(each), storage=was.storage) for each in port.buffers]
                port = replace(port, sizes=was.storage.shape, encoded=False, storage=None)
            ports.append(port)
        packed = replace(self, ports=tuple(ports))
        return (packed, tuple(layouts)) if layouts and after.continues(packed) else None

    def moved(self, before: Interface, after: Interface) -> Interface | None:
        """The same buffers, where they lie after a pass that only changes how they are passed.

        None if more has changed than bindings and offsets, or an offset that was known. Two
        stages may take an offset from different calls, though.
        """
        ours, old, new = (sorted(e.ports, key=lambda p: p.order) for e in (self, before, after))
        if not len(ours) == len(old) == len(new) or after.operands != self.operands:
            return None
        places = {}
        for port, was, now in zip(ours, old, new, strict=True):
            same = replace(was, name=now.name, binding=now.binding, offset=now.offset) == now
            stays = None in (was.offset, now.offset) or was.offset == now.offset
            stays |= was.offsets == now.offsets and now.offset in was.offsets
            # Constants would take the function to an offset that we cannot work out.
            lost = now.offset is None and any(after.constants.values())
            if lost or not (same and stays and was.continues(port)):
                return None
            places[port] = replace(port, binding=now.binding, offset=now.offset)
        return replace(
            self, ports=tuple(map(places.__getitem__, self.ports)), constants=after.constants
        )
