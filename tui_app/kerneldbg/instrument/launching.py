"""One launch that makes all those of a rewritten module, and that its runtime may cut short."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from kerneldbg.instrument.masked import SPARE, SPARE_BYTES
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.llvm import model
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.values import Global
from kerneldbg.llvm.writer import write
from kerneldbg.native.protocol import Box

# O3 takes longer over more characters than this than it could save.
OPTIMISED_TEXT = 300_000


def linked(
    code: model.Module,
    kept: Iterable[model.Function],
    added: Iterable[model.Function],
    runtime: str,
) -> str:
    """The text of `code` with just those functions, after `runtime`, which declares its own.

    Rewritten code has no debug locations, so all metadata goes.
    """
    own = parse(runtime).functions
    functions = {
        each.name: replace(each, metadata=()).rewritten(lambda i: [replace(i, metadata=())])
        for each in kept
        if each.name not in own
    }
    variables = {name: replace(each, metadata=()) for name, each in code.globals.items()}
    bare = replace(code, functions=functions, globals=variables, metadata={}, properties={})
    spare = f"{SPARE} = internal global [{SPARE_BYTES} x i8] zeroinitializer"
    return "\n".join([runtime, write(bare.adding(*added)), spare])


def stored_globals(code: model.Module) -> dict[Global, model.Variable]:
    """Those that have memory in this module."""
    return {
        Global(name): each
        for name, each in code.globals.items()
        if each.initialiser and each.kind in ("global", "constant")
    }


def parameters(buffers: Sequence[Buffer]) -> dict[str, str]:
    """The launcher's operand for each, by name."""
    return {each.name: f"ptr %buffer{n}" for n, each in enumerate(buffers)}


def calls(
    module: Module, number: int, boxes: Iterable[Box], pointers: Mapping[str, str]
) -> Iterator[str]:
    """The statements that run those boxes of the launch of that `number`."""
    launch, views = module.launches[number], list[str]()
    for name, offset in map(module.place, launch.buffers):
        view = f"%view{number}.{len(views)}"
        views.append(f"ptr {view}")
        yield f"{view} = getelementptr i8, {pointers[name]}, i64 {offset}"
    for box in boxes:
        arguments = [*views, *(f"i64 {each}" for each in box)]
        yield f"call void {Global(launch.symbol)}({', '.join(arguments)})"


def launcher(
    runtime: str,
    pointers: Iterable[str],
    first: Sequence[str],
    body: Sequence[str],
    last: Sequence[str],
) -> str:
    """A jump to `@<runtime>.exit` leaves `body`. The statements that come `last` always run."""
    listed = ", ".join(pointers)
    before, statements, after = ("\n  ".join(each) for each in (first, body, last))
    return f"""define internal void @{runtime}.run({listed}) noinline {{
  {statements}
  ret void
}}
define void @{runtime}.launch({listed}) {{
  {before}
  %jumped = call i32 @_setjmp(ptr @{runtime}.exit)
  %stopped = icmp ne i32 %jumped, 0
  br i1 %stopped, label %done, label %run
run:
  call void @{runtime}.run({listed})
  br label %done
done:
  {after}
  ret void
}}
"""


def single_launch(runtime: str, text: str, buffers: tuple[Buffer, ...], result: Buffer) -> Module:
    """The module of a `text` that has a `launcher`. It runs on one thread."""
    names = tuple(each.name for each in buffers)
    launch = Launch(f"{runtime}.launch", result.name, names, (), (), (), 0, threads=1)
    return Module(text, buffers, (launch,), quick=True)


def paced(module: Module, seconds: float, is_long: bool) -> Module:
    """For a run of about that time. It is compiled hastily, unless it has proved to be long."""
    optimised = is_long and len(module.text) < OPTIMISED_TEXT
    launch = replace(module.launches[0], seconds=seconds)
    return replace(module, launches=(launch,), quick=not optimised)
