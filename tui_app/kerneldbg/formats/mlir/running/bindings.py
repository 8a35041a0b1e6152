"""The interface of a dispatch function: the subspans of its bindings, and its push constants."""

import re
from collections import Counter
from dataclasses import replace

from kerneldbg.formats.mlir.attributes import attribute
from kerneldbg.formats.mlir.operation import Operation, walk
from kerneldbg.formats.mlir.running.interface import Access, Interface, Port
from kerneldbg.formats.mlir.scalars import format_of
from kerneldbg.formats.mlir.tokens import spell
from kerneldbg.formats.mlir.types import Type, parse_type

SUBSPANS = ("hal.interface.binding.subspan", "stream.binding.subspan")
_ACCESS: dict[str, Access] = {"readonly": "read", "writeonly": "write", "readwrite": "both"}
_SAME_NUMBER = ("arith.index_cast", "arith.index_castui", "arith.extui", "util.assume.int")


def is_binding(declared: Type) -> bool:
    return declared.kind == "!stream.binding" or declared.kind.endswith(".dispatch.tensor")


def is_dispatch(function: Operation) -> bool:
    arguments = function.body.arguments.values() if function.body else ()
    return any(map(is_binding, arguments)) or any(op.name in SUBSPANS for op in walk([function]))


def held(declared: Type) -> Type:
    """The tensor in `!flow.dispatch.tensor<readonly:tensor<4xf32>>`. A memref is itself."""
    return declared if declared.element else parse_type(declared.parameters[0].partition(":")[2])


def number(op: Operation, name: str) -> int:
    """`binding(1)`, or the attribute of that name."""
    clause = op.clause(name)
    return int(str(clause.pieces[0]) if clause else op.attributes[name])


def subspan_operands(op: Operation) -> tuple[str | None, list[str]]:
    """The offset in bytes, and the dynamic sizes."""
    operands = op.operands[op.name.startswith("stream") :]
    count = len(operands) - held(op.result_types[0]).shape.count(None)
    return operands[0] if count else None, operands[count:]


def dispatch_interface(function: Operation) -> Interface:
    assert function.body
    arguments, known = function.body.arguments, _Known(function)
    bindings = [name for name, declared in arguments.items() if is_binding(declared)]
    found = [
        _port(arguments[name], n, 0, [])
        for n, name in enumerate(bindings)
        if arguments[name].parameters
    ]
    offsets: set[int] = set()
    for op in walk([function]):
        if op.name in SUBSPANS:
            offset, sizes = subspan_operands(op)
            is_stream = op.name.startswith("stream")
            binding = bindings.index(op.operands[0]) if is_stream else number(op, "binding")
            start = known.value(offset) if offset else 0
            offsets |= known.ordinals(offset) if offset else set()
            port = _port(op.result_types[0], binding, start, [*map(known.value, sizes)])
            flags = spell(op.pieces) if port.access == "both" else ""
            found.append(replace(port, access="read") if "ReadOnly" in flags else port)
    ports = _named([replace(port, order=n) for n, port in enumerate(found)])
    operands = (value for n, value in sorted(known.constants.items()) if value and n not in offsets)
    return Interface(ports, known.constants, operands=tuple(operands))


def _port(declared: Type, binding: int, offset: int | None, dynamic: list[int | None]) -> Port:
    tensor, rest = held(declared), iter(dynamic)
    sizes = tuple(next(rest, None) if size is None else size for size in tensor.shape)
    access = "both" if declared.element else _ACCESS[declared.parameters[0].partition(":")[0]]
    encoded = tensor.kind == "tensor" and bool(tensor.parameters)
    return Port("", format_of(tensor), sizes, access, binding, offset, encoded)


def _named(found: list[Port]) -> tuple[Port, ...]:
    """Subspans of the same bytes are one port."""
    places: dict[object, Port] = {}
    for n, port in enumerate(sorted(found, key=lambda each: (each.binding, each.offset or 0))):
        place = n if port.offset is None else (port.binding, port.offset, port.bytes)
        if places.setdefault(place, port).access != port.access:
            places[place] = replace(places[place], access="both")
    sharing = Counter(port.binding for port in places.values())
    return tuple(
        replace(p, name=f"binding{p.binding}" + f"_at_{p.offset}" * (sharing[p.binding] > 1))
        for p in places.values()
    )


class _Known:
    """The integers of the first call of a dispatch, as far as its hints tell them."""

    def __init__(self, function: Operation) -> None:
        assert function.body
        ops = list(walk(function.body.operations))
        self._makers = {name: op for op in ops for name in op.results}
        pushed = [name for name, type_ in function.body.arguments.items() if not is_binding(type_)]
        self._ordinals = {name: n for n, name in enumerate(pushed)}
        self._hints: dict[str, int] = {}
        self.constants: dict[int, int] = {}
        for item in function.groups("(")[0].items if function.groups("(") else ():
            if isinstance(hints := attribute(item[3:], {}), dict) and "stream.values" in hints:
                self._learn(str(item[0]), hints["stream.values"][0])
        for op in ops:
            if op.name == "hal.interface.constant.load":
                self._ordinals[op.results[0]] = number(op, "ordinal")
                if found := re.search(r"values\W+(\d+)", spell(op.pieces)):
                    self._learn(op.results[0], int(found[1]))
            elif op.name == "util.assume.int":
                parts = re.split(r"\[\s*#" if op.generic else "%", spell(op.pieces))[1:]
                for name, part in zip(op.operands, parts, strict=False):
                    found = re.search(r"<[^<>]*>", part)
                    if found := found and re.search(r"umin = (\d+), umax = \1\b", found[0]):
                        self._learn(name, int(found[1]))

    def _source(self, name: str) -> str | None:
        op = self._makers.get(name)
        return op.operands[op.results.index(name)] if op and op.name in _SAME_NUMBER else None

    def _learn(self, name: str, value: int) -> None:
        """Follows a value back to the constants that it is made of: `low | high << 32`."""
        self._hints[name], op = value, self._makers.get(name)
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

    def value(self, name: str) -> int | None:
        op = self._makers.get(name)
        if op and op.name == "arith.constant":
            return int(op.attributes["value"])
        if op and op.name.endswith("workload.ordinal"):
            return self.value(op.operands[0])
        source = self._source(name)
        return self._hints.get(name, self.value(source) if source else None)
