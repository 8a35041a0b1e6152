"""A module that runs another, and reports which of its results were undefined."""

import re
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.llvm.syntax import NAME, Entity, definitions, entities, first_type
from kerneldbg.formats.llvm.undefined.runtime import ENTRIES, routines
from kerneldbg.formats.llvm.undefined.shadows import Shadower
from kerneldbg.formats.memory import size_of
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.numbers import BOOL, I64

# How many branches a call may take, and how many of those it had left.
STEPS = Buffer("shadow.allowed", I64, (), "input")
STEPS_LEFT = Buffer("shadow.left", I64, (), "output")
# The call had undefined behaviour, or ran out of steps.
ABANDONED = Buffer("shadow.abandoned", BOOL, (), "output")
_TABLE = Buffer("shadow.table", I64, (2, ENTRIES), "temporary")
# How many times slower than the module itself.
SLOWDOWN = 50
_GLOBAL = re.compile(rf"(@{NAME})\s*=[\w\s]*?\b(?:global|constant)\b(.*)", re.S)
_RISKS = re.compile(
    r"\b(nsw|nuw|exact|disjoint|nneg|samesign|[su]div|[su]rem|fpto[su]i|shl|[al]shr|undef|poison"
    r"|alloca|unreachable|range|fast|nnan|ninf|br i1|constant|llvm\.(ct[lt]z|abs|assume))\b"
    r"|(?:element|getelementptr) [^\n]*, i\d+ %"
)


def poison_of(output: Buffer) -> Buffer:
    """Whether each byte of the output is poison."""
    return Buffer(f"shadow.of.{output.name}", BOOL, (output.bytes,), "output")


def watched(module: Module) -> Module:
    """Raises NotRunnableError if there is nothing to watch for, or no way to."""
    launch, *others = module.launches
    large = sum(each.bytes for each in module.buffers) > ENTRIES
    if others or launch.shape or module.views or large or not _RISKS.search(module.text):
        raise NotRunnableError("it is not watched for undefined results")
    lanes = max(map(int, re.findall(r"<\s*(\d+) x", module.text)), default=1)
    mask = f"i{64 * (lanes // 64 + 1)}"
    sizes = _global_sizes(module.text)
    parts = [_shadowed(each, mask, sizes, module) for each in entities(module.text)]
    extra = (_TABLE, STEPS, STEPS_LEFT, ABANDONED, *map(poison_of, module.outputs))
    names = (*launch.buffers, *(each.name for each in extra))
    seconds = SLOWDOWN * launch.seconds
    outer = Launch("shadow.launch", names[-1], names, (), (), (), seconds, threads=1)
    text = "\n".join(
        [*parts, routines(mask), _bounds(module, sizes), _launcher(module, outer, mask)]
    )
    return Module(text, (*module.buffers, *extra), (outer,), quick=True)


def _global_sizes(text: str) -> dict[str, str]:
    sizes = {}
    for each in entities(text):
        if found := _GLOBAL.match(each.text):
            symbol, rest = found.groups()
            sizes[symbol] = size_of(first_type(rest))
    return sizes


def _shadowed(entity: Entity, mask: str, sizes: dict[str, str], module: Module) -> str:
    if entity.kind != "define":
        return "" if entity.kind == "metadata" else entity.text
    plain = replace(entity, text=re.sub(r",? !\w+ !(\d+|\{.*?\})", "", entity.text))
    try:
        return Shadower(mask, sizes, definitions(module.text)).function(plain)
    except (ValueError, IndexError, OverflowError):
        # LLVM's grammar is larger than the part that we read, and the text may not even be valid.
        raise NotRunnableError(f"poison cannot be followed through @{entity.name}") from None


def _bounds(module: Module, sizes: dict[str, str]) -> str:
    """Whether an access leaves the buffer that %root points into, or misses all that there is.

    The heap is not followed, so with one only the first can be told.
    """
    bytes_of = {each.name: each.bytes for each in module.buffers}
    buffers = [bytes_of[name] for name in module.launches[0].buffers]
    # The call's frames lie between this one and the launcher's. What lies beyond varies by run.
    lines = [
        "%frame = alloca i8",
        "%bottom = ptrtoint ptr %frame to i64",
        "%top = load i64, ptr @shadow.top",
        "%stack = sub i64 %top, %bottom",
        "%origin = ptrtoint ptr %root to i64",
        *(f"%base{n} = load ptr, ptr @shadow.buffer{n}" for n in range(len(buffers))),
    ]
    regions = {f"%base{n}": str(size) for n, size in enumerate(buffers)}
    regions |= {"%frame": "%stack", **sizes}
    outside = "false" if re.search(r"alloc\(|memalign\(", module.text) else "true"
    for n, (base, size) in enumerate(regions.items()):
        lines += [
            f"%start{n} = ptrtoint ptr {base} to i64",
            f"%offset{n} = sub i64 %address, %start{n}",
            f"%end{n} = add i64 %offset{n}, %count",
            f"%before{n} = icmp slt i64 %offset{n}, 0",
            f"%after{n} = icmp ugt i64 %end{n}, {size}",
            f"%misses{n} = or i1 %before{n}, %after{n}",
            f"%outside{n} = and i1 {outside}, %misses{n}",
        ]
        outside = f"%outside{n}"
    # A large index may well land in another buffer.
    for n, extent in enumerate(buffers):
        lines += [
            f"%depth{n} = sub i64 %origin, %start{n}",
            f"%rooted{n} = icmp ult i64 %depth{n}, {extent}",
            f"%strays{n} = select i1 %rooted{n}, i1 %misses{n}, i1 {outside}",
        ]
        outside = f"%strays{n}"
    slots = [f"@shadow.buffer{n} = internal global ptr null" for n in range(len(buffers))]
    head = "define internal i1 @shadow.outside(ptr %root, i64 %address, i64 %count) {"
    return "\n".join([*slots, head, *lines, f"ret i1 {outside}", "}"])


def _parameters(launch: Launch) -> str:
    return ", ".join(f'ptr %"{name}"' for name in launch.buffers)


def _launcher(module: Module, outer: Launch, mask: str) -> str:
    inner = module.launches[0]
    reports = "\n  ".join(
        f'call void @shadow.report(ptr %"{poison_of(b).name}", ptr %"{b.name}", i64 {b.bytes})'
        for b in module.outputs
    )
    bases = "\n  ".join(
        f'store ptr %"{name}", ptr @shadow.buffer{n}' for n, name in enumerate(inner.buffers)
    )
    passed = f"[{len(inner.buffers)} x {mask}]"
    return f"""define void @{outer.symbol}({_parameters(outer)}) {{
  %shadow.frame = alloca i8
  store ptr %shadow.frame, ptr @shadow.top
  store ptr %{_TABLE.name}, ptr @shadow.entries
  %shadow.before = load i64, ptr @shadow.call
  %shadow.call = add i64 %shadow.before, {1 << 32}
  store i64 %shadow.call, ptr @shadow.call
  %shadow.steps = load i64, ptr %{STEPS.name}
  store i64 %shadow.steps, ptr @shadow.steps
  store i1 false, ptr @shadow.undefined
  store {passed} zeroinitializer, ptr @shadow.arguments
  {bases}
  call void @{inner.symbol}({_parameters(inner)})
  %shadow.rest = load i64, ptr @shadow.steps
  store i64 %shadow.rest, ptr %{STEPS_LEFT.name}
  %shadow.flag = load i1, ptr @shadow.undefined
  %shadow.byte = zext i1 %shadow.flag to i8
  store i8 %shadow.byte, ptr %{ABANDONED.name}
  {reports}
  ret void
}}
"""
