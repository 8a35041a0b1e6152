"""The `memref` dialect."""

import functools
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, Node, cast, index, op, select
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.mlir.affine import parse_map
from kerneldbg.mlir.attributes import Dense
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import spell
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.memrefs import laid_out, padded
from kerneldbg.translate.running.operands import (
    listed,
    mixed,
    require_row_major,
    slicing,
    window,
)
from kerneldbg.translate.running.ops.arith import literal
from kerneldbg.translate.running.values import (
    ONE,
    ZERO,
    Shaped,
    Value,
    product,
    scalar,
    shaped,
    static,
)
from kerneldbg.translate.scalars import format_of
from kerneldbg.translate.windows import integers


@translates("memref.alloc", "memref.alloca")
def _allocate(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    declared = operation.result_types[0]
    require_row_major(declared)
    sizes = mixed(declared.shape, iter(args))
    view = laid_out(declared, "", sizes)
    lanes = [*map(static, view.sizes[len(sizes) :])]
    room = machine.unwritten(machine.allocate(view.type, [*sizes, *padded(lanes)]))
    return replace(view, base=room.base)


@translates("memref.realloc")
def _reallocate(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    old = shaped(args[0])
    new = machine.allocate(old.type, mixed(operation.result_types[0].shape, iter(args[1:])))
    kept = machine.let(op("min", *old.sizes, *new.sizes))
    machine.copy(replace(old, sizes=(kept,)), machine.unwritten(new))
    return new


def _pointer(machine: Machine, view: Value) -> Node:
    pointer = machine.pointer(shaped(view).base)
    return machine.named(machine.builder.make("i64", f"ptrtoint {pointer} to i64"), INDEX)


@translates("memref.extract_aligned_pointer_as_index")
def _aligned_pointer(machine: Machine, _: Operation, args: list[Value]) -> Results:
    return _pointer(machine, args[0])


@translates("bufferization.dealloc")
def _ownership(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    """A memref that it retains is owned if it shares memory with one that it was to free."""
    count = (len(args) - len(operation.results)) // 2
    freed = [(_pointer(machine, args[n]), scalar(args[count + n])) for n in range(count)]

    def owned(kept: Node) -> Node:
        tests = [op("eq", kept, pointer) & condition for pointer, condition in freed]
        return functools.reduce(Node.__or__, tests) if tests else Const(BOOL, False)

    return [owned(_pointer(machine, each)) for each in args[2 * count :]]


@translates("memref.dealloc", "memref.prefetch", "bufferization.dealloc_tensor")
def _nothing(_: Machine, __: Operation, ___: list[Value]) -> Results:
    return None


@translates(
    "memref.cast",
    "memref.memory_space_cast",
    "memref.assume_alignment",
    "tensor.cast",
    "vector.type_cast",
)
def unchanged(_: Machine, operation: Operation, args: list[Value]) -> Results:
    return args[: len(operation.results)]


@translates("memref.load")
def _load(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    view, at = shaped(args[0]), [*map(scalar, args[1:])]
    machine.require_inside(view, at)
    return machine.clone(view.part(at)) if operation.result_types[0].kind == "vector" else view[at]


@translates("memref.store")
def _store(machine: Machine, _: Operation, args: list[Value]) -> Results:
    value, view, at = args[0], shaped(args[1]), [*map(scalar, args[2:])]
    machine.require_inside(view, at)
    if isinstance(value, Shaped):
        machine.copy(value, view.part(at))
    else:
        machine.store(view[at], value)
    return None


@translates("memref.copy")
def copy(machine: Machine, _: Operation, args: list[Value]) -> Results:
    machine.copy(shaped(args[0]), shaped(args[1]))
    return None


@translates("memref.dim", "tensor.dim")
def _dim(_: Machine, __: Operation, args: list[Value]) -> Results:
    return shaped(args[0]).sizes[static(args[1])]


@translates("memref.rank", "tensor.rank")
def _rank(_: Machine, __: Operation, args: list[Value]) -> Results:
    return index(shaped(args[0]).rank)


@translates("memref.subview")
def _subview(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    view = window(machine, operation, shaped(args[0]))
    return view.reduced(operation.result_types[0].shape)


@translates("memref.reinterpret_cast")
def _reinterpret(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    (offset,), sizes, strides = slicing(machine, operation)
    return replace(shaped(args[0]), offset=offset, sizes=tuple(sizes), strides=tuple(strides))


@translates("memref.extract_strided_metadata")
def metadata(_: Machine, __: Operation, args: list[Value]) -> Results:
    view = shaped(args[0])
    return [replace(view.axes(()), offset=ZERO), view.offset, *view.sizes, *view.strides]


@translates("memref.collapse_shape")
def _collapse(_: Machine, operation: Operation, args: list[Value]) -> Results:
    """A group moves as its innermost axis does, of those that move at all."""
    view = shaped(args[0])
    sizes, strides = [], []
    for group in operation.listed("reassociation"):
        stride = view.strides[group[0]]
        for axis in group[1:]:
            size, own = view.sizes[axis], view.strides[axis]
            if not isinstance(size, Const):
                stride = select(op("eq", size, 1), stride, own)
            elif size != ONE:
                stride = own
        sizes.append(product([view.sizes[axis] for axis in group]))
        strides.append(stride)
    return replace(view, sizes=tuple(sizes), strides=tuple(strides))


@translates("memref.expand_shape")
def _expand(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    view, written = shaped(args[0]), operation.clause("output_shape")
    numbers = integers(operation, "static_output_shape") or operation.result_types[0].shape
    sizes = listed(machine, written) if written else mixed(numbers, iter(args[1:]))
    strides: list[Node] = [
        product([stride, *sizes[axis + 1 : group[-1] + 1]])
        for stride, group in zip(view.strides, operation.listed("reassociation"), strict=True)
        for axis in group
    ]
    return replace(view, sizes=tuple(sizes), strides=tuple(strides or [ONE] * len(sizes)))


@translates("memref.reshape")
def _reshape(machine: Machine, _: Operation, args: list[Value]) -> Results:
    sizes = shaped(args[1])
    read = [machine.let(cast(sizes[[n]], INDEX)) for n in range(sizes.shape[0])]
    return shaped(args[0]).reshaped(read)


@translates("memref.transpose")
def _transpose(_: Machine, operation: Operation, args: list[Value]) -> Results:
    order = operation.attributes.get("permutation") or parse_map(spell(operation.pieces[1:4]))
    axes = [index(axis) for axis in range(len(order.results))]
    return shaped(args[0]).axes([*map(static, order(axes))])


@translates("memref.view")
def _view(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    source, declared = shaped(args[0]), operation.result_types[0]
    start = machine.address(replace(source, offset=source.position([scalar(args[1])])))
    sizes = mixed(declared.shape, iter(args[2:]))
    element = format_of(declared)
    return Shaped.dense(element, machine.packed_base(start, element), sizes)


@translates("memref.get_global")
def _global(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    name = operation.attributes.get("name", operation.symbol)
    declared = operation.result_types[0]
    if not (definition := machine.scope.find(name)):
        raise NotRunnableError("the stage does not show this global")
    if (key := f"@{definition.symbol}") not in machine.state:
        require_row_major(declared)
        texts = (str(each) for each in definition.pieces)
        written = next((Dense(t[6:-1], declared) for t in texts if t.startswith("dense<")), None)
        unset = 0 if "uninitialized" in definition.pieces else None
        value = definition.attributes.get("initial_value", written or unset)
        with machine.at_start():
            machine.state[key] = machine.clone(shaped(literal(machine, value, declared)))
    return machine.state[key]
