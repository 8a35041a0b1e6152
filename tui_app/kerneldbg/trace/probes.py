"""LLVM IR that logs each value that it computes.

The log is a buffer of words: how many are used, then for each value its site and its lanes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.numbers import BF16, F16, F32, F64, U64, Format
from kerneldbg.native.shared import Array

WORDS = 1 << 20
MOST_LANES = 4096
# Once it is full, values land in the spare words at its end.
LOG = Buffer("kd.log", U64, (WORDS + 2 + MOST_LANES,), "output")
_FLOATS = {"half": F16, "bfloat": BF16, "float": F32, "double": F64}
_TYPE = re.compile(r"(?:<(\d+) x )?(i\d+|half|bfloat|float|double)>?")
_RESERVE = f"""
@kd.log = internal global ptr null
define internal ptr @kd.reserve(i64 %site, i64 %lanes) {{
  %log = load ptr, ptr @kd.log
  %used = load i64, ptr %log
  %first = add i64 %used, 1
  %after = add i64 %first, %lanes
  store i64 %after, ptr %log
  %full = icmp ugt i64 %first, {WORDS}
  %at = select i1 %full, i64 {WORDS}, i64 %first
  %head = getelementptr i64, ptr %log, i64 %at
  store i64 %site, ptr %head
  %room = getelementptr i64, ptr %head, i64 1
  ret ptr %room
}}
"""


@dataclass(frozen=True)
class Site:
    """A value in a stage's text. `line` is that of its file, and an integer has no `format`."""

    line: int
    name: str
    bits: int
    lanes: int
    format: Format | None


class Probes:
    def __init__(self) -> None:
        self.sites: list[Site] = []

    def reserve(self, site: Site) -> str:
        """A call that gives the address at which to store the site's lanes, a word for each."""
        self.sites.append(site)
        return f"call ptr @kd.reserve(i64 {len(self.sites) - 1}, i64 {site.lanes})"

    def log(self, line: int, name: str, llvm_type: str) -> list[str]:
        """The instructions that log an LLVM value, if it is a number or a vector of numbers."""
        if not (found := _TYPE.fullmatch(llvm_type)):
            return []
        count, scalar = found.groups()
        own = _FLOATS.get(scalar)
        lanes = int(count or 1)
        bits = own.bits if own else int(scalar.removeprefix("i"))
        if bits > 64 or lanes > MOST_LANES:
            return []
        integers = f"<{lanes} x i{bits}>" if count else f"i{bits}"
        words = f"<{lanes} x i64>" if count else "i64"
        new = f"%kd.{len(self.sites)}"
        return [
            f"{new}.bits = bitcast {llvm_type} {name} to {integers}",
            f"{new}.words = {'zext' if bits < 64 else 'bitcast'} {integers} {new}.bits to {words}",
            f"{new}.room = {self.reserve(Site(line, name, bits, lanes, own))}",
            f"store {words} {new}.words, ptr {new}.room, align 8",
        ]

    def read(self, log: Array) -> Iterator[tuple[Site, list[int]]]:
        """Each value, in the order in which they were computed."""
        if (used := int(log[0])) > WORDS:
            raise NotRunnableError(f"it computes more than {WORDS:,} values, too many to record")
        words, at = log[1 : used + 1].tolist(), 0
        while at < used:
            site = self.sites[words[at]]
            yield site, [word % (1 << site.bits) for word in words[at + 1 : at + 1 + site.lanes]]
            at += 1 + site.lanes


def with_log(module: Module) -> Module:
    """Gives a module whose text has probes the log that they write to, and a single thread."""
    launches = tuple(
        replace(each, symbol=f"kd.logged.{n}", buffers=(LOG.name, *each.buffers), threads=1)
        for n, each in enumerate(module.launches)
    )
    wrappers = "".join(map(_wrapper, module.launches, launches))
    text = module.text + _RESERVE + wrappers
    return replace(module, text=text, buffers=(*module.buffers, LOG), launches=launches)


def _wrapper(inner: Launch, outer: Launch) -> str:
    types = ["ptr"] * len(inner.buffers) + ["i64"] * (2 * len(inner.shape))
    arguments = [f"{each} %a{n}" for n, each in enumerate(types)]
    return (
        f"define void @{outer.symbol}({', '.join(['ptr %log', *arguments])}) {{\n"
        "  store ptr %log, ptr @kd.log\n"
        f'  call void @"{inner.symbol}"({", ".join(arguments)})\n'
        "  ret void\n}\n"
    )
