"""Calls a function as XLA's CPU runtime does.

A kernel is `ptr @name(ptr frame)`, and is called once for each workgroup:

    frame    = {ptr workgroup_counts, ptr workgroup_id, i64 argument_count, ptr arguments}
    argument = {ptr data, i64 bytes}

A sort's comparator is `void @name(result, options, parameters, buffer_table, status, counters)`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerneldbg.ir.buffer import Buffer
from kerneldbg.llvm.model import Function, Instruction, Module
from kerneldbg.llvm.types import I8, VOID, NamedType
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.translate import memory
from kerneldbg.translate.llvm.isolate import private

ALIGNMENT, WORD = 64, 8
# Offsets in a frame.
WORKGROUP_ID, ARGUMENTS = WORD, 3 * WORD
ARGUMENT_BYTES = 2 * WORD
_COMPUTATION = ("retval", "run_options", "params", "buffer_table", "status", "prof_counters")


@dataclass(frozen=True, eq=False)
class Memory:
    """What an argument points to: what is there at first, and the output that it ends as."""

    size: int
    source: Buffer | bytes | None = None
    target: Buffer | None = None


@dataclass(frozen=True)
class Call:
    """A memory is among the arguments twice if the kernel updates it in place."""

    buffers: tuple[Buffer, ...]
    arguments: tuple[Memory, ...]
    workgroups: tuple[int, ...] = (1,)


def is_kernel(function: Function) -> bool:
    """Optimised code no longer names the frame's type, but still marks the frame as unchanging."""
    types = [function.result, *(each.type for each in function.parameters)]
    if [each.is_pointer for each in types] != [True, True]:
        return False
    tables = loads(function, function.parameters[0].name, ARGUMENTS)
    return any(each.attached("invariant.load") for each in tables) or any(
        isinstance(each.source_type, NamedType) and "KernelCallFrame" in each.source_type.name
        for each in function.instructions
    )


def is_computation(function: Function) -> bool:
    names = tuple(each.name for each in function.parameters)
    return function.result == VOID and names == _COMPUTATION


def fields(function: Function, pointer: str) -> Iterator[tuple[int, Instruction]]:
    """The loads at constant offsets from a pointer to a record or a table of words."""
    offsets = {pointer: 0}
    for each in function.instructions:
        base = getattr(each.operands[0].value, "name", None) if each.operands else None
        if base not in offsets or not each.result:
            continue
        if each.opcode == "load":
            yield offsets[base], each
        elif each.opcode == "getelementptr" and all(o.numbers for o in each.operands[1:]):
            is_argument = "KernelArg" in str(each.source_type)
            size = 1 if each.source_type == I8 else ARGUMENT_BYTES if is_argument else WORD
            steps = zip(each.operands[1:], (size, WORD), strict=False)
            offsets[each.result] = offsets[base] + sum(int(o.numbers[0]) * n for o, n in steps)


def loads(function: Function, pointer: str, offset: int) -> list[Instruction]:
    return [each for at, each in fields(function, pointer) if at == offset]


def argument_loads(kernel: Function) -> Iterator[tuple[int, Instruction]]:
    """The instructions that fetch the arguments' pointers, each with its argument's position."""
    tables = {each.result for each in loads(kernel, kernel.parameters[0].name, ARGUMENTS)}
    for table in filter(None, tables):
        yield from ((at // ARGUMENT_BYTES, each) for at, each in fields(kernel, table))


def argument_sizes(module: Module, kernel: Function) -> dict[int, int]:
    """In bytes, for each argument that it fetches. 0 where it does not say."""
    stated = ((n, module.node(e.attached("dereferenceable"))) for n, e in argument_loads(kernel))
    return {n: int(node.numbers[0]) if node and node.numbers else 0 for n, node in stated}


def emit(builder: FunctionBuilder, function: Function, call: Call) -> list[Buffer]:
    """Writes the wrapper, and gives its parameters."""
    given = {each: builder.fresh("ptr", each.name) for each in call.buffers}
    places = {each: _placed(builder, each, given) for each in dict.fromkeys(call.arguments)}
    callee = f"@{private(function.name)}"
    if is_computation(function):
        *parameters, result = (places[each] for each in call.arguments)
        table = _record(builder, parameters)
        builder.do(f"call void {callee}({result}, ptr null, {table}{', ptr null' * 3})")
    else:
        words = [w for each in call.arguments for w in (places[each], _word(each.size))]
        _emit_workgroups(builder, callee, _record(builder, words), call)
    builder.do("ret void")
    builder.finish([str(each) for each in given.values()])
    return [*call.buffers]


def _placed(builder: FunctionBuilder, place: Memory, given: dict[Buffer, Value]) -> Value:
    source = None
    if isinstance(place.source, bytes):
        source = Value("ptr", f"@{builder.label('constant')}")
        escaped = "".join(f"\\{each:02X}" for each in place.source)
        array = f'[{len(place.source)} x i8] c"{escaped}", align {ALIGNMENT}'
        builder.module.declarations[f"{source.name} = private constant {array}"] = None
    elif place.source:
        source = given[place.source]
    if place.target:
        pointer = given[place.target]
    elif source:
        return source
    else:
        pointer = builder.make("ptr", f"alloca [{place.size} x i8], align {ALIGNMENT}")
    if source:
        memory.copy(builder, pointer, source, place.size)
    return pointer


def _emit_workgroups(builder: FunctionBuilder, callee: str, arguments: Value, call: Call) -> None:
    counts = (*call.workgroups, 1, 1)[:3]
    current = _record(builder, [_word(0)] * 3)
    grid = _record(builder, [*map(_word, counts)])
    frame = _record(builder, [grid, current, _word(len(call.arguments)), arguments])
    before, body, after = builder.block, builder.label("workgroup"), builder.label("done")
    following = builder.fresh("i64", "following")
    builder.do(f"br label %{body}")
    builder.enter(body)
    number = builder.make("i64", f"phi i64 [ 0, %{before} ], [ {following.name}, %{body} ]")
    for axis, count in enumerate(counts):
        rest = builder.make("i64", f"udiv {number}, {math.prod(counts[:axis])}")
        _store(builder, builder.make("i64", f"urem {rest}, {count}"), current, axis)
    builder.make("ptr", f"call ptr {callee}({frame})")
    builder.do(f"{following.name} = add {number}, 1")
    more = builder.make("i1", f"icmp ult {following}, {math.prod(counts)}")
    builder.do(f"br {more}, label %{body}, label %{after}")
    builder.enter(after)


def _word(number: int) -> Value:
    return Value("i64", str(number))


def _record(builder: FunctionBuilder, words: Sequence[Value]) -> Value:
    record = builder.make("ptr", f"alloca [{len(words)} x i64], align {WORD}")
    for position, each in enumerate(words):
        _store(builder, each, record, position)
    return record


def _store(builder: FunctionBuilder, word: Value, record: Value, position: int) -> None:
    field = builder.make("ptr", f"getelementptr i64, {record}, i64 {position}")
    builder.do(f"store {word}, {field}")
