"""IREE's calling convention, as a function with ours.

    i32 dispatch(environment*, dispatch_state*, workgroup_state*)

runs one workgroup. The wrapper takes buffers and a box, and runs the workgroups of that box.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kerneldbg.lower.llvm.builder import FunctionBuilder, Value

DISPATCH_STATE = ("i32", "i32", "i16", "i16", "i32", "i32", "i16", "i8", "i8", "ptr", "ptr", "ptr")
WORKGROUP_STATE = ("i32", "i32", "i16", "i16", "i32", "ptr", "i32")
# Fields of the dispatch state. The workgroup state starts with x, y and z.
COUNTS, CONSTANTS, BINDINGS = (4, 5, 6), 9, 10
ALIGNMENT = 64
MOST_CONSTANTS = 64
# Dispatches that want more say so in their export, which is rare on a CPU.
LOCAL_BYTES = 1 << 20


@dataclass(frozen=True)
class GridAxis:
    """Workgroup n of `count` computes from `n * step` along `axis` of the box, if that is known."""

    count: int
    axis: int | None = None
    step: int = 1


@dataclass(frozen=True)
class Call:
    """Each binding is a buffer's name and the offset of that buffer in the binding."""

    symbol: str
    grid: tuple[GridAxis, ...]
    bindings: dict[int, tuple[str, int]]
    constants: tuple[int, ...] = ()

    @property
    def buffers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name, _ in self.bindings.values()))

    def grain(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The smallest box that workgroups can compute on their own."""
        steps = {each.axis: each.step for each in self.grid}
        return tuple(steps.get(axis, extent) for axis, extent in enumerate(shape))


def emit_wrapper(
    builder: FunctionBuilder, call: Call, rank: int, prologue: tuple[str, str] | None = None
) -> None:
    """`void wrapper(ptr buffer..., i64 lo, i64 hi, ...)`, over `call.buffers`.

    `prologue` is a function and its one buffer, which is called on the same box beforehand.
    """
    pointers = {name: builder.fresh("ptr", name) for name in call.buffers}
    box = [builder.fresh("i64", f"{end}{axis}") for axis in range(rank) for end in ("lo", "hi")]
    builder.note = "IREE's calling convention"
    if prologue:
        arguments = ", ".join(map(str, [pointers[prologue[1]], *box]))
        builder.do(f"call void @{prologue[0]}({arguments})")
    bindings = {
        n: builder.make("ptr", f"getelementptr i8, {pointers[name]}, i64 {-offset}", f"binding{n}")
        for n, (name, offset) in call.bindings.items()
    }
    records = states(builder, bindings, call.constants, [each.count for each in call.grid])
    position: dict[int, Value] = {}

    def loops(dimension: int) -> None:
        if dimension < 0:
            call_workgroup(builder, call.symbol, records, [position[n] for n in range(3)])
            return
        name = "xyz"[dimension]
        first, stop = _range(builder, call.grid[dimension], box)
        before = builder.block
        head, end = builder.label(f"for_{name}"), builder.label(f"end_{name}")
        builder.do(f"br label %{head}")
        builder.enter(head)
        phi_line = len(builder.lines)
        number = position[dimension] = builder.fresh("i64", name)
        loops(dimension - 1)
        following = builder.make("i64", f"add {number}, 1", f"{name}_next")
        more = builder.make("i1", f"icmp slt {following}, {stop}")
        builder.do(f"br {more}, label %{head}, label %{end}")
        arms = f"[ {first}, %{before} ], [ {following.name}, %{builder.block} ]"
        builder.lines.insert(phi_line, builder.located(f"{number.name} = phi i64 {arms}"))
        builder.enter(end)

    loops(2)
    builder.do("ret void")
    builder.finish([*map(str, pointers.values()), *map(str, box)])


def states(
    builder: FunctionBuilder,
    bindings: Mapping[int, Value],
    constants: Sequence[int | str],
    counts: Sequence[int],
) -> list[Value]:
    """The three arguments of a dispatch function."""
    pointers = [bindings.get(n, Value("ptr", "null")) for n in range(max(bindings) + 1)]
    tables = [
        _record(builder, "constants", [Value("i32", str(each)) for each in constants]),
        _record(builder, "bindings", pointers),
    ]
    numbers = [1, 1, 1, len(constants), *counts, 1, len(pointers)]
    fields = [*map(Value, DISPATCH_STATE, map(str, numbers)), *tables, Value("ptr", "null")]
    state = _record(builder, "dispatch_state", fields)
    environment = _record(builder, "environment", [Value("[64 x i64]", "zeroinitializer")])
    local = builder.make("ptr", f"alloca [{LOCAL_BYTES} x i8], align {ALIGNMENT}", "local")
    fields = [Value(each, "zeroinitializer") for each in WORKGROUP_STATE[:-2]]
    workgroup = _record(builder, "workgroup", [*fields, local, Value("i32", str(LOCAL_BYTES))])
    return [environment, state, workgroup]


def call_workgroup(
    builder: FunctionBuilder, symbol: str, records: Sequence[Value], position: Sequence[Value]
) -> None:
    for axis, number in enumerate(position):
        value = builder.make(WORKGROUP_STATE[axis], f"trunc {number} to {WORKGROUP_STATE[axis]}")
        builder.do(f"store {value}, {_field(builder, WORKGROUP_STATE, records[2], axis)}")
    builder.make("i32", f"call i32 @{symbol}({', '.join(map(str, records))})")


def _range(builder: FunctionBuilder, grid: GridAxis, box: list[Value]) -> tuple[str, str]:
    if grid.axis is None:
        return "0", str(grid.count)
    low, high = box[2 * grid.axis : 2 * grid.axis + 2]
    rounded_up = builder.make("i64", f"add {high}, {grid.step - 1}")
    first, stop = (builder.make("i64", f"udiv {each}, {grid.step}") for each in (low, rounded_up))
    return first.name, stop.name


def _record(builder: FunctionBuilder, name: str, fields: list[Value]) -> Value:
    types = [each.type for each in fields]
    record = builder.make("ptr", f"alloca {{ {', '.join(types)} }}, align 16", name)
    for number, value in enumerate(fields):
        builder.do(f"store {value}, {_field(builder, types, record, number)}")
    return record


def _field(builder: FunctionBuilder, types: Sequence[str], record: Value, number: int) -> Value:
    address = f"getelementptr {{ {', '.join(types)} }}, {record}, i32 0, i32 {number}"
    return builder.make("ptr", address)
