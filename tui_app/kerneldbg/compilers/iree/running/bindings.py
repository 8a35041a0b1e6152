"""The interface of a dispatch function: the subspans of its bindings, and its push constants."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from kerneldbg.compilers.iree import encodings
from kerneldbg.compilers.iree.dialects import binding_name, held
from kerneldbg.compilers.iree.running.hints import KnownIntegers
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.tokens import spell
from kerneldbg.mlir.types import Type
from kerneldbg.translate.running.interface import Access, Interface, Port
from kerneldbg.translate.scalars import format_of

SUBSPANS = ("hal.interface.binding.subspan", "stream.binding.subspan")
_ACCESS: dict[str, Access] = {"readonly": "read", "writeonly": "write", "readwrite": "both"}
_READ_ONLY = 1


def is_binding(declared: Type) -> bool:
    return declared.kind == "!stream.binding" or declared.kind.endswith(".dispatch.tensor")


def is_dispatch(function: Operation) -> bool:
    arguments = function.body.arguments.values() if function.body else ()
    return any(map(is_binding, arguments)) or any(op.name in SUBSPANS for op in walk([function]))


def subspan_operands(op: Operation) -> tuple[str | None, list[str]]:
    """The offset in bytes, and the dynamic sizes."""
    operands = op.operands[1:] if op.name.startswith("stream") else op.operands
    count = len(operands) - held(op.result_types[0]).shape.count(None)
    return operands[0] if count else None, operands[count:]


def entrances(function: Operation) -> list[Operation]:
    """Its subspans in order, and then the loads of its push constants."""
    ops = list(walk([function]))
    loads = [op for op in ops if op.name == "hal.interface.constant.load"]
    return [*(op for op in ops if op.name == SUBSPANS[0]), *loads]


def dispatch_interface(function: Operation, passed: Mapping[str, int] | None = None) -> Interface:
    """For the call in which its values were those `passed`, or else for the first."""
    assert function.body
    arguments = function.body.arguments
    bindings = [name for name, declared in arguments.items() if is_binding(declared)]
    known = KnownIntegers(function, [name for name in arguments if name not in bindings])
    known.pin(passed or {})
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
            binding = bindings.index(op.operands[0]) if is_stream else op.number("binding")
            start = known.value(offset) if offset else 0
            offsets |= known.ordinals(offset) if offset else set()
            port = _port(op.result_types[0], binding, start, [*map(known.value, sizes)])
            port = replace(port, offsets=known.in_all_calls(offset or ""))
            if port.encoded and None not in port.sizes:
                port = replace(port, storage=encodings.announced(op, port.shape))
            found.append(replace(port, access="read") if _is_read_only(op) else port)
    ports = _named([replace(port, order=n) for n, port in enumerate(found)])
    operands = (value for n, value in sorted(known.constants.items()) if value and n not in offsets)
    return Interface(ports, known.constants, operands=tuple(operands), settled=not arguments)


def _is_read_only(subspan: Operation) -> bool:
    """By its own flags. Its layout lists those of every binding."""
    if clause := subspan.clause("flags"):
        return "ReadOnly" in spell(clause.pieces)
    flags = subspan.attributes.get("descriptor_flags", 0)
    return bool(flags & _READ_ONLY) if isinstance(flags, int) else "ReadOnly" in str(flags)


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
        replace(p, name=binding_name(p.binding or 0, p.offset, sharing[p.binding] > 1))
        for p in places.values()
    )
