"""A module that runs another once, on one thread, and logs a window of its events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from kerneldbg.instrument import launching
from kerneldbg.instrument.flow import reachable_functions
from kerneldbg.instrument.tracing.functions import Tracer
from kerneldbg.instrument.tracing.sites import Sites
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Module
from kerneldbg.ir.numbers import U32, U64
from kerneldbg.llvm.parser import parse
from kerneldbg.native.protocol import Box
from kerneldbg.translate.memory import size_of

# The first event to log, how many, and the event after which the run stops.
WINDOW = Buffer("trace.asked", U32, (3,), "input")
# One more than the number of events, or 0 if the run was stopped.
FINISHED = Buffer("trace.finished", U32, (), "output")
_RUNTIME = resources.files(__package__).joinpath("runtime.ll").read_text()


@dataclass(frozen=True)
class Traced:
    module: Module
    sites: Sites
    log: Buffer
    # The event that last wrote each element of the output.
    writers: Buffer
    # The address and the bytes of each buffer of the original, and then of each of its globals.
    extents: Buffer


def traced(module: Module, output: Buffer, boxes: Sequence[Sequence[Box]], window: int) -> Traced:
    code = parse(module.text)
    functions = reachable_functions(code, (each.symbol for each in module.launches))
    tracer = Tracer(code, {each.name for each in functions}, module.notes)
    rewritten = [tracer.traced(each) for each in functions]
    declared = (each for each in code.functions.values() if not each.is_definition)
    variables = launching.stored_globals(code).items()
    pointers = launching.parameters(module.buffers)
    extents = [(pointers[each.name], str(each.bytes)) for each in module.buffers]
    extents += [(f"ptr {name}", size_of(str(each.type))) for name, each in variables]
    added = (
        Buffer("trace.events", U64, (window, 4), "output"),
        Buffer("trace.written", U32, (math.prod(output.shape),), "output"),
        Buffer("trace.extents", U64, (len(extents), 2), "output"),
    )
    buffers = (*module.buffers, WINDOW, FINISHED, *added)
    parts = [
        launching.linked(code, declared, rewritten, _RUNTIME),
        *tracer.declarations,
        _launcher(module, output, boxes, extents),
    ]
    whole = launching.single_launch("trace", "\n".join(parts), buffers, FINISHED)
    return Traced(whole, tracer.sites, *added)


def _launcher(
    module: Module, output: Buffer, boxes: Sequence[Sequence[Box]], extents: list[tuple[str, str]]
) -> str:
    pointers = launching.parameters(module.buffers)
    body = [
        "store ptr %log, ptr @trace.log",
        "store i32 0, ptr @trace.count",
        "store i32 0, ptr %finished",
    ]
    for n, (start, size) in enumerate(extents):
        body += [
            f"%start{n} = getelementptr i64, ptr %extents, i64 {2 * n}",
            f"%size{n} = getelementptr i64, ptr %start{n}, i64 1",
            f"store {start}, ptr %start{n}",
            f"store i64 {size}, ptr %size{n}",
        ]
    for n, name in enumerate(("first", "window", "last")):
        body += [
            f"%{name}.at = getelementptr i32, ptr %asked, i64 {n}",
            f"%{name} = load i32, ptr %{name}.at",
            f"store i32 %{name}, ptr @trace.{name}",
        ]
    for number, own in enumerate(boxes):
        body += launching.calls(module, number, own, pointers)
    elements = f"{pointers[output.name]}, i64 {math.prod(output.shape)}, i64 {output.type.size}"
    body += [
        f"call void @trace.writers(ptr %writers, {elements})",
        "%count = load i32, ptr @trace.count",
        "%past = add i32 %count, 1",
        "store i32 %past, ptr %finished",
    ]
    added = (f"ptr %{name}" for name in ("asked", "finished", "log", "writers", "extents"))
    last = ["call void @trace.release()"]
    return launching.launcher("trace", [*pointers.values(), *added], [], body, last)
