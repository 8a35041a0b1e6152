"""A `!stream.resource`, a `!util.buffer` or a file: a range of bytes, passed by reference."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg import limits
from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.nodes import Const, Node, index, op
from kerneldbg.ir.numbers import I32, Format
from kerneldbg.ir.signature import Packing
from kerneldbg.mlir.attributes import Attribute, Composite, Dense
from kerneldbg.mlir.constants import Elided
from kerneldbg.translate.running.emitter import ALIGNMENT, BYTE
from kerneldbg.translate.running.heap import from_heap
from kerneldbg.translate.running.machine import Machine, MisfitError
from kerneldbg.translate.running.ops.arith import literal
from kerneldbg.translate.running.values import ZERO, Shaped, Value, product, shaped

# What unwritten memory holds, word by word. As floats these are huge, hugely negative and NaN,
# so that no maximum or minimum passes over them all, and no fill has the same pattern.
_GARBAGE = (0x7A7A7A7A, 0xFBFBFBFB, 0xFFFFFFFF)


def require(machine: Machine, condition: Node, reason: str) -> None:
    """The stage is invalid if it is known to fail, and crashes if it fails as it runs."""
    if not isinstance(holds := machine.let(condition), Const):
        with machine.when(holds ^ True):
            culprit = machine.active[-1]
            machine.abort(f"line {culprit.line}: {culprit.name}: {reason}")
    elif not holds.value:
        raise MisfitError(reason)


def _shown(number: Node) -> str:
    return str(int(number.value)) if isinstance(number, Const) else "?"


def require_equal(machine: Machine, found: Node, wanted: Node, what: str) -> None:
    found, wanted = machine.let(found), machine.let(wanted)
    require(machine, op("eq", found, wanted), f"{what} is {_shown(found)}, not {_shown(wanted)}")


def resource(value: Value) -> Shaped:
    if not shaped(value).resizable:
        raise InvalidError("it needs a resource")
    return shaped(value)


def size_of(memory: Shaped) -> Node:
    return memory.sizes[0]


def bytes_of(element: Format, sizes: Sequence[Node]) -> Node:
    if packing := Packing.of(element):
        return (product(sizes) + (packing.per_byte - 1)) // packing.per_byte
    return product([*sizes, index(element.size)])


def part(machine: Machine, memory: Shaped, offset: Node, length: Node) -> Shaped:
    """The same bytes, not a copy."""
    offset, length, size = (machine.let(each) for each in (offset, length, size_of(memory)))
    reason = (
        f"{_shown(length)} bytes at offset {_shown(offset)} "
        f"do not lie within the {_shown(size)} that it is given"
    )
    for inside in (op("ge", offset, 0), op("ge", length, 0), op("le", offset, size - length)):
        require(machine, inside, reason)
    return replace(memory, offset=machine.let(memory.offset + offset), sizes=(length,))


def typed(machine: Machine, memory: Shaped, element: Format, sizes: Sequence[Node]) -> Shaped:
    """The tensor that lies at its start."""
    start = part(machine, memory, ZERO, bytes_of(element, sizes))
    return Shaped.dense(element, machine.packed_base(machine.address(start), element), sizes)


def cell(machine: Machine, memory: Shaped, offset: Node, element: Format) -> Shaped:
    return typed(machine, part(machine, memory, offset, index(element.size)), element, ())


def _reserve(machine: Machine, size: Node) -> Shaped:
    """What a loop allocates may outlive its iteration, so only the heap can hold it."""
    size = machine.let(size)
    require(machine, op("ge", size, 0), "its size is negative")
    if machine.trips == 1 and isinstance(size, Const):
        base = machine.allocate(BYTE, [size]).base
    elif machine.bounds(size)[0] > limits.MEMORY_BYTES:
        raise NotRunnableError("it does not fit in memory")
    else:
        base = from_heap(machine, size)
    return replace(Shaped.dense(BYTE, base, [size]), mutable=True, resizable=True)


def allocate(machine: Machine, size: Node) -> Shaped:
    scramble(machine, memory := _reserve(machine, size))
    return memory


def scramble(machine: Machine, memory: Shaped) -> None:
    """Leaves nothing in it that could pass for an answer."""
    words = machine.let(size_of(memory) // I32.size)
    start = machine.base(machine.address(memory))
    garbage = machine.constant(I32, [I32.round(each) for each in _GARBAGE], [len(_GARBAGE)])
    machine.fill(Shaped.dense(I32, start, [words]), lambda at: garbage[[at[0] % len(_GARBAGE)]])
    if machine.let(size_of(memory) % I32.size) != ZERO:
        with machine.loop(words * I32.size, size_of(memory)) as at:
            machine.store(memory[[at]], Const(BYTE, BYTE.round(_GARBAGE[0])))


def copied(machine: Machine, memory: Shaped) -> Shaped:
    machine.copy(memory, target := _reserve(machine, size_of(memory)))
    return target


def fill(machine: Machine, memory: Shaped, pattern: Node) -> Shaped:
    length, width = size_of(memory), pattern.type.size
    require(machine, op("eq", length % width, 0), "its length is no multiple of its pattern's")
    packing = Packing.of(pattern.type)
    count = machine.let(length * packing.per_byte if packing else length // width)
    machine.fill(typed(machine, memory, pattern.type, [count]), lambda _: pattern)
    return memory


def splat(machine: Machine, pattern: Node, size: Node) -> Shaped:
    return fill(machine, _reserve(machine, size), pattern)


def holding(machine: Machine, tensors: Sequence[Shaped], size: Node | None = None) -> Shaped:
    """A new resource with these tensors end to end, which is no longer than they are by default."""
    lengths = [bytes_of(each.type, each.sizes) for each in tensors]
    total = machine.let(sum(lengths, ZERO))
    memory = _reserve(machine, total) if size is None or size == total else allocate(machine, size)
    offset = ZERO
    for tensor, length in zip(tensors, lengths, strict=True):
        place = part(machine, memory, offset, length)
        machine.copy(tensor, typed(machine, place, tensor.type, tensor.sizes))
        offset += length
    return memory


def constant(machine: Machine, value: Attribute, size: Node | None = None) -> Shaped:
    tensors = []
    for each in value.parts if isinstance(value, Composite) else [value]:
        if not isinstance(each, Dense | Elided):
            raise NotRunnableError("its elements are not written in it")
        tensors.append(shaped(literal(machine, each, each.type)))
    return holding(machine, tensors, size)


def aligned(size: Node) -> Node:
    return (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
