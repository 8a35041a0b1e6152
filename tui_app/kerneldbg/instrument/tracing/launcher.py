"""A module that runs another once, on one thread, and logs a window of its events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources

from kerneldbg.instrument.flow import reachable_functions
from kerneldbg.instrument.tracing.functions import Tracer
from kerneldbg.instrument.tracing.sites import Sites
from kerneldbg.instrument.undefined.masked import SPARE
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.numbers import U32, U64
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.values import Global
from kerneldbg.llvm.writer import write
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
    own = parse(_RUNTIME).functions
    declared = {
        name: replace(each, metadata=())
        for name, each in code.functions.items()
        if not (each.is_definition or name in own)
    }
    variables = {name: replace(each, metadata=()) for name, each in code.globals.items()}
    code = replace(code, functions=declared, globals=variables, metadata={}, properties={})
    extents = [(f"%buffer{n}", str(each.bytes)) for n, each in enumerate(module.buffers)]
    extents += [
        (str(Global(name)), size_of(str(each.type)))
        for name, each in variables.items()
        if each.initialiser and each.kind in ("global", "constant")
    ]
    added = (
        Buffer("trace.events", U64, (window, 4), "output"),
        Buffer("trace.written", U32, (math.prod(output.shape),), "output"),
        Buffer("trace.extents", U64, (len(extents), 2), "output"),
    )
    buffers = (*module.buffers, WINDOW, FINISHED, *added)
    parts = [
        _RUNTIME,
        write(code.adding(*rewritten)),
        *tracer.declarations,
        f"{SPARE} = internal global [64 x i8] zeroinitializer",
        _launcher(module, output, boxes, extents),
    ]
    names = tuple(each.name for each in buffers)
    launch = Launch("trace.launch", FINISHED.name, names, (), (), (), 0, threads=1)
    return Traced(Module("\n".join(parts), buffers, (launch,), quick=True), tracer.sites, *added)


def _launcher(
    module: Module, output: Buffer, boxes: Sequence[Sequence[Box]], extents: list[tuple[str, str]]
) -> str:
    pointers = {each.name: f"ptr %buffer{n}" for n, each in enumerate(module.buffers)}
    body = []
    for n, (start, size) in enumerate(extents):
        body += [
            f"%start{n} = getelementptr i64, ptr %extents, i64 {2 * n}",
            f"%size{n} = getelementptr i64, ptr %start{n}, i64 1",
            f"store ptr {start}, ptr %start{n}",
            f"store i64 {size}, ptr %size{n}",
        ]
    for n, name in enumerate(("first", "window", "last")):
        body += [
            f"%{name}.at = getelementptr i32, ptr %asked, i64 {n}",
            f"%{name} = load i32, ptr %{name}.at",
            f"store i32 %{name}, ptr @trace.{name}",
        ]
    for n, (launch, own) in enumerate(zip(module.launches, boxes, strict=True)):
        views = [f"%view{n}.{position}" for position in range(len(launch.buffers))]
        for view, (name, offset) in zip(views, map(module.place, launch.buffers), strict=True):
            body.append(f"{view} = getelementptr i8, {pointers[name]}, i64 {offset}")
        for box in own:
            arguments = [*(f"ptr {view}" for view in views), *(f"i64 {each}" for each in box)]
            body.append(f"call void {Global(launch.symbol)}({', '.join(arguments)})")
    added = (f"ptr %{name}" for name in ("asked", "finished", "log", "writers", "extents"))
    parameters, statements = ", ".join([*pointers.values(), *added]), "\n  ".join(body)
    elements = f"{pointers[output.name]}, i64 {math.prod(output.shape)}, i64 {output.type.size}"
    return f"""define internal void @trace.run({parameters}) noinline {{
  store ptr %log, ptr @trace.log
  store i32 0, ptr @trace.count
  store i32 0, ptr %finished
  {statements}
  call void @trace.writers(ptr %writers, {elements})
  %count = load i32, ptr @trace.count
  %past = add i32 %count, 1
  store i32 %past, ptr %finished
  ret void
}}
define void @trace.launch({parameters}) {{
  %jumped = call i32 @_setjmp(ptr @trace.exit)
  %stopped = icmp ne i32 %jumped, 0
  br i1 %stopped, label %done, label %run
run:
  call void @trace.run({parameters})
  br label %done
done:
  call void @trace.release()
  ret void
}}
"""
