"""Values as they cross between the LLVM dialect and the others, in a partly lowered function.

A pointer is held as an i64, and a struct or an array as its image in memory. So loops, branches and
calls pass them on as they do any scalar or tensor.
"""

import math
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.ir.nodes import Node, index
from kerneldbg.ir.numbers import I64, INDEX, U64, Format
from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.mlir import types as mlir
from kerneldbg.translate.llvm_dialect.types import Type
from kerneldbg.translate.running.machine import Machine
from kerneldbg.translate.running.memrefs import laid_out, padded
from kerneldbg.translate.running.values import Shaped, Value, product, shaped, static
from kerneldbg.translate.scalars import format_of

# The element of an image. The LLVM dialect has no unsigned type, so no other value of it has this.
WORD = U64
_RECASTS = {
    ("ptr", "i64"): "ptrtoint", ("i64", "ptr"): "inttoptr",
    **{(f"i{bits}", "i8"): "zext" for bits in range(1, 8)},
    **{("i8", f"i{bits}"): "trunc" for bits in range(1, 8)},
    **{pair: "bitcast" for half in ("half", "bfloat") for pair in ((half, "i16"), ("i16", half))},
}  # fmt: skip


def is_image(value: Value) -> bool:
    return isinstance(value, Shaped) and value.type == WORD


def to_llvm(machine: Machine, value: Value, type_: Type) -> llvm.Value:
    builder = machine.builder
    if not isinstance(value, Shaped):
        return _recast(builder, machine.emit(value), type_.llvm)
    if type_.kind == "vector":
        held = _held(type_)
        dense = value if value.is_dense else machine.clone(value)
        if (dense.type.size, math.prod(dense.shape)) != (type_.scalar.size, type_.lanes):
            raise NotRunnableError(f"its operand is not a {type_.mlir}")
        loaded = builder.make(held, f"load {held}, {machine.address(dense)}, align 1")
        return _recast(builder, loaded, type_.llvm)
    if is_image(value):
        return builder.make(type_.llvm, f"load {type_.llvm}, {machine.address(value)}, align 1")
    if type_.kind == "array":
        rows = (to_llvm(machine, value.part([n]), type_.member(n)) for n in range(type_.count))
        return _aggregate(builder, type_.llvm, {str(n): row for n, row in enumerate(rows)})
    if type_.member(0).kind == "integer":
        return _unranked(machine, value, type_)
    rank = type_.member(3).count if len(type_.members) > 3 else 0
    return _descriptor(machine, value, rank)


def from_llvm(machine: Machine, value: llvm.Value, type_: Type) -> Value:
    if type_.kind in ("array", "struct"):
        result = machine.allocate(WORD, [ceil_div(type_.padded_size, WORD.size)])
    elif type_.kind == "vector":
        result = machine.allocate(_format(type_), [type_.lanes])
        value = _recast(machine.builder, value, _held(type_))
    else:
        element = _format(type_)
        return machine.named(_recast(machine.builder, value, llvm.type_name(element)), element)
    machine.builder.do(f"store {value}, {machine.address(result)}, align 1")
    return result


def as_vector(machine: Machine, value: llvm.Value, type_: Type, shape: tuple[int, ...]) -> Shaped:
    """The dialect has vectors of one axis only, and arrays of them for the rest."""
    if type_.kind == "vector":
        return shaped(from_llvm(machine, value, type_)).reshaped(shape)
    member = type_.member(0)
    parts = (
        machine.builder.make(member.llvm, f"extractvalue {value}, {n}") for n in range(shape[0])
    )
    rows = [as_vector(machine, part, member, shape[1:]) for part in parts]
    result = machine.allocate(rows[0].type, shape)
    for number, row in enumerate(rows):
        machine.copy(row, result.part([number]))
    return result


def as_memref(machine: Machine, descriptor: llvm.Value, declared: mlir.Type) -> Shaped:
    """What its type says of a memref holds, whatever its descriptor says."""
    sizes = [
        _field(machine, descriptor, f"3, {axis}") if size is None else index(size)
        for axis, size in enumerate(declared.shape)
    ]
    view = laid_out(declared, "", sizes)
    placed = described(machine, descriptor, view, len(sizes))
    return placed if declared.parameters else replace(view, base=placed.base)


def described(machine: Machine, descriptor: llvm.Value, like: Shaped, rank: int) -> Shaped:
    """The sizes of `like`, with the memory, the offset and the strides of a descriptor."""
    base = machine.base(machine.builder.make("ptr", f"extractvalue {descriptor}, 1"))
    unit = _unit(like, rank)
    offset = product([_field(machine, descriptor, "2"), unit])
    strides = [product([_field(machine, descriptor, f"4, {axis}"), unit]) for axis in range(rank)]
    return replace(like, base=base, offset=offset, strides=(*strides, *like.strides[rank:]))


def _field(machine: Machine, descriptor: llvm.Value, position: str) -> Node:
    value = machine.builder.make("i64", f"extractvalue {descriptor}, {position}")
    return machine.named(value, INDEX)


def _unranked(machine: Machine, view: Shaped, type_: Type) -> llvm.Value:
    """The rank, and the address of a descriptor."""
    descriptor = _descriptor(machine, view, view.rank)
    cell = machine.stack(descriptor.type)
    machine.builder.do(f"store {descriptor}, {cell}")
    rank = llvm.Value("i64", str(view.rank))
    return _aggregate(machine.builder, type_.llvm, {"0": rank, "1": cell})


def _descriptor(machine: Machine, view: Shaped, rank: int) -> llvm.Value:
    """The allocation is left out, since we may not have it from `malloc`."""
    unit = _unit(view, rank)
    fields = {"0": llvm.Value("ptr", "null"), "1": machine.pointer(view.base)}
    fields["2"] = machine.emit(view.offset // unit)
    for axis in range(rank):
        fields[f"3, {axis}"] = machine.emit(view.sizes[axis])
        fields[f"4, {axis}"] = machine.emit(view.strides[axis] // unit)
    lists = f", [{rank} x i64], [{rank} x i64]" if rank else ""
    return _aggregate(machine.builder, f"{{ ptr, ptr, i64{lists} }}", fields)


def _unit(view: Shaped, rank: int) -> Node:
    """How many of a view's elements make one of a memref of that rank, which may be a vector."""
    lanes = [*map(static, view.sizes[rank:])]
    return index(math.prod(padded(lanes)))


def _aggregate(
    builder: llvm.FunctionBuilder, type_: str, fields: dict[str, llvm.Value]
) -> llvm.Value:
    whole = llvm.Value(type_, "poison")
    for position, value in fields.items():
        whole = builder.make(type_, f"insertvalue {whole}, {value}, {position}")
    return whole


def _format(type_: Type) -> Format:
    return I64 if type_.scalar.kind == "pointer" else format_of(mlir.parse_type(type_.scalar.mlir))


def _held(vector: Type) -> str:
    """In our memory a lane takes at least a byte."""
    lane = "i8" if 0 < vector.scalar.bits < 8 else llvm.type_name(_format(vector))
    return f"<{vector.lanes} x {lane}>"


def _recast(builder: llvm.FunctionBuilder, value: llvm.Value, type_: str) -> llvm.Value:
    """Between a type of the dialect and the one that we hold it as."""
    if value.type == type_:
        return value
    source, target = (each.rstrip(">").split()[-1] for each in (value.type, type_))
    if not (how := _RECASTS.get((source, target))):
        raise NotRunnableError(f"it takes {source} for {target}")
    return builder.make(type_, f"{how} {value} to {type_}")
