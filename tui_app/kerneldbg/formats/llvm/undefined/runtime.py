"""What shadowed code calls: the record of which bytes hold poison, and of how a call went."""

MOST_ARGUMENTS = 64
# Bytes this far apart share an entry, so the buffers must be smaller.
ENTRIES = 1 << 18
STACK_BYTES = 1 << 23


def _loop(head: str, step: str) -> str:
    """A routine that does `step` for each %i below %count."""
    return f"""define internal {head} {{
entry:
  br label %head
head:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %body, label %done
body:
  %at = getelementptr i8, ptr %start, i64 %i
  {step}
  %next = add i64 %i, 1
  br label %head
done:
  ret void
}}
"""


def routines(mask: str) -> str:
    """An entry holds a poisoned byte's address and the number of the call, so none needs clearing.

    The stack has entries of its own. `mask` is the type of a shadow.
    """
    return f"""
@shadow.entries = internal global ptr null
@shadow.top = internal global ptr null
@shadow.call = internal global i64 0
@shadow.steps = internal global i64 0
@shadow.undefined = internal global i1 false
@shadow.arguments = internal global [{MOST_ARGUMENTS} x {mask}] zeroinitializer
@shadow.result = internal global {mask} 0
@shadow.nowhere = internal global [4096 x i8] zeroinitializer
define internal {{ ptr, i64 }} @shadow.entry(ptr %at) {{
  %local = alloca i8
  %top = ptrtoint ptr %local to i64
  %address = ptrtoint ptr %at to i64
  %depth = sub i64 %address, %top
  %stacked = icmp ult i64 %depth, {STACK_BYTES}
  %half = select i1 %stacked, i64 {ENTRIES}, i64 0
  %low = and i64 %address, {ENTRIES - 1}
  %index = or i64 %half, %low
  %entries = load ptr, ptr @shadow.entries
  %entry = getelementptr i64, ptr %entries, i64 %index
  %call = load i64, ptr @shadow.call
  %high = lshr i64 %address, {ENTRIES.bit_length() - 1}
  %tag = or i64 %call, %high
  %first = insertvalue {{ ptr, i64 }} undef, ptr %entry, 0
  %both = insertvalue {{ ptr, i64 }} %first, i64 %tag, 1
  ret {{ ptr, i64 }} %both
}}
define internal i1 @shadow.get(ptr %at) {{
  %both = call {{ ptr, i64 }} @shadow.entry(ptr %at)
  %entry = extractvalue {{ ptr, i64 }} %both, 0
  %tag = extractvalue {{ ptr, i64 }} %both, 1
  %held = load i64, ptr %entry
  %poison = icmp eq i64 %held, %tag
  ret i1 %poison
}}
define internal void @shadow.set(ptr %at, i1 %poison) {{
  %both = call {{ ptr, i64 }} @shadow.entry(ptr %at)
  %entry = extractvalue {{ ptr, i64 }} %both, 0
  %tag = extractvalue {{ ptr, i64 }} %both, 1
  %held = load i64, ptr %entry
  %own = icmp eq i64 %held, %tag
  %cleared = select i1 %own, i64 0, i64 %held
  %new = select i1 %poison, i64 %tag, i64 %cleared
  store i64 %new, ptr %entry
  ret void
}}
define internal i1 @shadow.fail(i1 %now) {{
  %before = load i1, ptr @shadow.undefined
  %after = or i1 %before, %now
  store i1 %after, ptr @shadow.undefined
  ret i1 %after
}}
define internal i1 @shadow.step(i1 %poison) {{
  %before = load i64, ptr @shadow.steps
  %after = sub i64 %before, 1
  store i64 %after, ptr @shadow.steps
  %spent = icmp slt i64 %after, 0
  %now = or i1 %poison, %spent
  %over = call i1 @shadow.fail(i1 %now)
  ret i1 %over
}}
{_over_bytes(mask)}"""


def _over_bytes(mask: str) -> str:
    """Routines that move the shadows of %count bytes, of which %width make a lane."""
    lane = f"""%lane = udiv i64 %i, %width
  %wide = zext i64 %lane to i4096
  %shift = trunc i4096 %wide to {mask}"""
    load = _loop(
        "void @shadow.load(ptr %start, i64 %count, i64 %width, ptr %into)",
        f"""{lane}
  %poison = call i1 @shadow.get(ptr %at)
  %one = zext i1 %poison to {mask}
  %bit = shl {mask} %one, %shift
  %before = load {mask}, ptr %into
  %after = or {mask} %before, %bit
  store {mask} %after, ptr %into""",
    )
    store = _loop(
        f"void @shadow.store(ptr %start, i64 %count, i64 %width, {mask} %lanes)",
        f"""{lane}
  %bits = lshr {mask} %lanes, %shift
  %poison = trunc {mask} %bits to i1
  call void @shadow.set(ptr %at, i1 %poison)""",
    )
    copy = _loop(
        "void @shadow.copy(ptr %target, ptr %start, i64 %count)",
        """%poison = call i1 @shadow.get(ptr %at)
  %to = getelementptr i8, ptr %target, i64 %i
  call void @shadow.set(ptr %to, i1 %poison)""",
    )
    report = _loop(
        "void @shadow.report(ptr %target, ptr %start, i64 %count)",
        """%poison = call i1 @shadow.get(ptr %at)
  %to = getelementptr i8, ptr %target, i64 %i
  %byte = zext i1 %poison to i8
  store i8 %byte, ptr %to""",
    )
    return load + store + copy + report
