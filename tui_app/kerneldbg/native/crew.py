"""Threads that share the boxes of each step.

A model has hundreds of steps that each take less time than waking a Python thread does, so the
threads wait for steps and take boxes in native code.
"""

import ctypes
import functools
import itertools
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from kerneldbg.native.jit import Library, Linker
from kerneldbg.native.protocol import Box

FEWEST_ARGUMENTS = 32
# A thread that has waited for this many turns, about a millisecond, takes naps instead.
EAGER_TURNS, NAP_MICROSECONDS = 2000, 50

# A job is a row of words: these, then the pointers of each thread, then the boxes. The board holds
# the address of the latest job, or 0 to dismiss the crew.
_FIELDS = ("taken", "done", "count", "threads", "function", "report", "pointers", "bounds")
_CODE = """
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal void @pause(i64 %turns) {{
  %eager = icmp ult i64 %turns, {eager}
  br i1 %eager, label %yield, label %nap
yield:
  call i32 @sched_yield()
  ret void
nap:
  call i32 @usleep(i32 {nap})
  ret void
}}

define internal i1 @take_box(ptr %job, i64 %thread) {{
  %row = alloca [{width} x i64]
  {fields}
  %is_wanted = icmp ult i64 %thread, %threads
  %is_left = icmp ult i64 %taken, %count
  %may = and i1 %is_wanted, %is_left
  br i1 %may, label %take, label %none
take:
  %box = atomicrmw add ptr %taken.at, i64 1 seq_cst
  %is_box = icmp ult i64 %box, %count
  br i1 %is_box, label %run, label %none
run:
  %table = getelementptr i64, ptr %job, i64 {header}
  %own.offset = mul i64 %thread, %pointers
  %own = getelementptr i8, ptr %table, i64 %own.offset
  call void @llvm.memcpy.p0.p0.i64(ptr %row, ptr %own, i64 %pointers, i1 false)
  %boxes.offset = mul i64 %threads, %pointers
  %boxes = getelementptr i8, ptr %table, i64 %boxes.offset
  %ends.offset = mul i64 %box, %bounds
  %ends = getelementptr i8, ptr %boxes, i64 %ends.offset
  %row.ends = getelementptr i8, ptr %row, i64 %pointers
  call void @llvm.memcpy.p0.p0.i64(ptr %row.ends, ptr %ends, i64 %bounds, i1 false)
  {words}
  %nest = inttoptr i64 %function to ptr
  call void %nest({arguments})
  %is_watched = icmp ne i64 %report, 0
  br i1 %is_watched, label %tell, label %finish
tell:
  %watcher = inttoptr i64 %report to ptr
  call void %watcher(i64 %box)
  br label %finish
finish:
  atomicrmw add ptr %done.at, i64 1 seq_cst
  ret i1 true
none:
  ret i1 false
}}

define void @lead(ptr %board, ptr %job) {{
entry:
  {fields}
  store atomic ptr %job, ptr %board seq_cst, align 8
  br label %work
work:
  %took = call i1 @take_box(ptr %job, i64 0)
  br i1 %took, label %work, label %look
look:
  %turns = phi i64 [ 0, %work ], [ %more, %idle ]
  %finished = load atomic i64, ptr %done.at seq_cst, align 8
  %is_over = icmp eq i64 %finished, %count
  br i1 %is_over, label %end, label %idle
idle:
  call void @pause(i64 %turns)
  %more = add i64 %turns, 1
  br label %look
end:
  ret void
}}

define void @follow(ptr %board, i64 %thread) {{
entry:
  br label %look
look:
  %turns = phi i64 [ 0, %entry ], [ 0, %work ], [ %more, %idle ]
  %job = load atomic ptr, ptr %board seq_cst, align 8
  %is_dismissed = icmp eq ptr %job, null
  br i1 %is_dismissed, label %end, label %work
work:
  %took = call i1 @take_box(ptr %job, i64 %thread)
  br i1 %took, label %look, label %idle
idle:
  call void @pause(i64 %turns)
  %more = add i64 %turns, 1
  br label %look
end:
  ret void
}}
"""
_Report = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


@functools.cache
def _library(linker: Linker, width: int) -> Library:
    """It passes `width` words to every nest. In C's convention, those left over do no harm."""

    def loads(names: Sequence[str], row: str) -> str:
        return "\n".join(
            f"%{name}.at = getelementptr i64, ptr {row}, i64 {number}\n"
            f"%{name} = load atomic i64, ptr %{name}.at monotonic, align 8"
            for number, name in enumerate(names)
        )

    words = [f"word{number}" for number in range(width)]
    text = _CODE.format(
        eager=EAGER_TURNS,
        nap=NAP_MICROSECONDS,
        width=width,
        header=len(_FIELDS),
        fields=loads(_FIELDS, "%job"),
        words=loads(words, "%row"),
        arguments=", ".join(f"i64 %{each}" for each in words),
    )
    return linker.link(text, ("lead", "follow"), False, True)


class Crew:
    """Its threads come from `pool` when a step first needs them, and stay until it is closed."""

    def __init__(self, linker: Linker, pool: ThreadPoolExecutor, arguments: int) -> None:
        """No step has more than `arguments`."""
        self._linker, self._pool = linker, pool
        self._width = max(FEWEST_ARGUMENTS, 1 << arguments.bit_length())
        # A thread may look at a job after it is done, so all are kept. The first has no boxes.
        self._jobs = [array("Q", [0] * len(_FIELDS))]
        self._board = array("Q", [_address(self._jobs[0])])
        self._followers: list[Future[None]] = []

    def job(
        self,
        function: int,
        pointers: Sequence[Sequence[int]],
        boxes: Sequence[Box],
        report: Callable[[int], None] | None,
    ) -> Callable[[], None]:
        """What runs all of `boxes`, once. Each thread has its own row of `pointers`."""
        entries = _library(self._linker, self._width).addresses
        lead, follow = _Entry(entries["lead"]), _Entry(entries["follow"])
        board = _address(self._board)
        for thread in range(len(self._followers) + 1, len(pointers)):
            self._followers.append(self._pool.submit(follow, board, thread))
        callback = _Report(report) if report else _Report()
        told = ctypes.cast(callback, ctypes.c_void_p).value or 0
        sizes = (self._board.itemsize * len(rows[0]) for rows in (pointers, boxes))
        header = 0, 0, len(boxes), len(pointers), function, told, *sizes
        self._jobs.append(job := array("Q", itertools.chain(header, *pointers, *boxes)))

        def run(_kept: object = callback) -> None:
            lead(board, _address(job))

        return run

    def close(self) -> None:
        self._board[0] = 0
        for each in self._followers:
            if not each.cancel():
                each.result()


def _address(words: "array[int]") -> int:
    return words.buffer_info()[0]
