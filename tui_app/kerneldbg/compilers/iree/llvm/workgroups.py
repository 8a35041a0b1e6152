"""Runs a dispatch whose number of workgroups nobody stated, where that number can be observed.

IREE numbers tiles in row-major order, so the last workgroup writes the last element.
"""

import math
from collections.abc import Iterator

from kerneldbg.compilers.iree.abi import BINDINGS, COUNTS, DISPATCH_STATE
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.signature import Packing
from kerneldbg.llvm.model import Function, Parameter
from kerneldbg.llvm.types import I8, I16, I32, NamedType, StructType

SYMBOL = "every_workgroup"
# In bytes, of the dispatch state's fields COUNTS.
_COUNT_OFFSETS = (12, 16, 20)


def is_a_row(function: Function) -> bool:
    """Whether it reads its x alone, and not how many workgroups there are."""
    state, workgroup = ({*_places_read(function, each)} for each in function.parameters[1:])
    counts = {None, *(("field", n) for n in COUNTS), *(("byte", n) for n in _COUNT_OFFSETS)}
    return workgroup <= {("field", 0), ("byte", 0)} and not state & counts


def _places_read(function: Function, record: Parameter) -> Iterator[tuple[str, float] | None]:
    """None stands for a use that we cannot follow."""
    for user in function.users(record.name):
        indices = [each.numbers for each in user.operands[1:]]
        if user.opcode == "load" and isinstance(user.type, NamedType | StructType):
            for each in function.users(user.result or ""):
                yield ("field", each.indices[0]) if each.opcode == "extractvalue" else None
        elif user.opcode == "load" and user.type in (I16, I32):
            yield "byte", 0
        elif user.opcode != "getelementptr" or not (indices and all(indices)):
            yield None
        elif user.source_type == I8:
            yield "byte", indices[0][0]
        else:
            yield ("field", indices[1][0]) if indices[0] == (0,) and indices[1:] else None


def until_written(dispatch: str, binding: int, offset: int, output: Buffer) -> str:
    """A dispatch that runs x = 0, 1, ... of another. Any one mark could equal what it writes."""
    packing = Packing.of(output.type)
    size = packing.bytes(output.bytes) if packing else output.bytes
    record = ", ".join(DISPATCH_STATE)
    run = f"call i32 @{dispatch}(ptr %environment, ptr %state, ptr %workgroup)"
    return f"""define i32 @{SYMBOL}(ptr %environment, ptr %state, ptr %workgroup) {{
entry:
  %field = getelementptr {{ {record} }}, ptr %state, i32 0, i32 {BINDINGS}
  %bindings = load ptr, ptr %field
  %slot = getelementptr ptr, ptr %bindings, i64 {binding}
  %output = load ptr, ptr %slot
  %last = getelementptr i8, ptr %output, i64 {offset + size - 1}
  br label %next
next:
  %step = phi i32 [ 0, %entry ], [ %following, %unwritten ]
  %x = lshr i32 %step, 1
  store i32 %x, ptr %workgroup
  %mark = load i8, ptr %last
  {run}
  %after = load i8, ptr %last
  %written = icmp ne i8 %after, %mark
  br i1 %written, label %done, label %unwritten
unwritten:
  %other = xor i8 %mark, -1
  store i8 %other, ptr %last
  %following = add i32 %step, 1
  %more = icmp ult i32 %following, {min(2 * math.prod(output.shape), 1 << 30)}
  br i1 %more, label %next, label %done
done:
  ret i32 0
}}
"""
