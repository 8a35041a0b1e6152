"""Runs a dispatch whose number of workgroups nobody stated, where that number can be observed.

IREE numbers tiles in row-major order, so the last workgroup writes the last element.
"""

import math
import re

from kerneldbg.formats.iree.abi import BINDINGS, COUNTS, DISPATCH_STATE
from kerneldbg.formats.llvm.syntax import NAME, Function, Parameter
from kerneldbg.ir.loops import Buffer

SYMBOL = "every_workgroup"
# In bytes, of the dispatch state's fields COUNTS.
_COUNT_OFFSETS = (12, 16, 20)


def is_a_row(function: Function) -> bool:
    """Whether it reads its x alone, and not how many workgroups there are."""
    state, workgroup = (_places_read(function, each) for each in function.parameters[1:])
    counts = {None, *(("field", n) for n in COUNTS), *(("byte", n) for n in _COUNT_OFFSETS)}
    return workgroup <= {("field", 0), ("byte", 0)} and not state & counts


def _places_read(function: Function, record: Parameter) -> set[tuple[str, int] | None]:
    """None stands for a use that we cannot follow."""
    places: set[tuple[str, int] | None] = set()
    for line in re.findall(rf"^.*%{re.escape(record.name)}(?![-\w.$]).*", function.body, re.M):
        if whole := re.match(rf"\s*(%{NAME}) = load [%{{]", line):
            fields = re.findall(rf"extractvalue .* {re.escape(whole[1])}, (\d+)", function.body)
            places |= {("field", int(each)) for each in fields}
        elif re.search(r"= load i(16|32),", line):
            places.add(("byte", 0))
        elif found := re.search(rf"getelementptr[\w ]* i8, ptr %{NAME}, i\d+ (\d+)", line):
            places.add(("byte", int(found[1])))
        elif found := re.search(rf"getelementptr.* %{NAME}, i\d+ 0, i32 (\d+)", line):
            places.add(("field", int(found[1])))
        else:
            places.add(None)
    return places


def until_written(dispatch: str, binding: int, offset: int, output: Buffer) -> str:
    """A dispatch that runs x = 0, 1, ... of another. Any one mark could equal what it writes."""
    record = ", ".join(DISPATCH_STATE)
    run = f"call i32 @{dispatch}(ptr %environment, ptr %state, ptr %workgroup)"
    return f"""define i32 @{SYMBOL}(ptr %environment, ptr %state, ptr %workgroup) {{
entry:
  %field = getelementptr {{ {record} }}, ptr %state, i32 0, i32 {BINDINGS}
  %bindings = load ptr, ptr %field
  %slot = getelementptr ptr, ptr %bindings, i64 {binding}
  %output = load ptr, ptr %slot
  %last = getelementptr i8, ptr %output, i64 {offset + output.bytes - 1}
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
