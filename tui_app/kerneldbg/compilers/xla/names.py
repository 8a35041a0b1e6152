"""What the name of a file in XLA's dump folder says about it.

module_0003.jit_f/module.mlir
module_0003.jit_f.before_optimizations.txt
module_0003.jit_f.0009.simplification.after_algsimp.before_simplify-sorts.txt
module_0003.jit_f.cpu_after_optimizations.txt
"""

import re
from dataclasses import dataclass
from pathlib import Path

EVERY_PASS = "--xla_dump_hlo_pass_re=.*"
AS_TEXT = "--xla_dump_hlo_as_text"
SOURCE = "module.mlir"
START, END = "pipeline-start", "pipeline-end"

_COMPRESSED = re.compile(r"\.(?:gz|xz)$", re.I)
_MODULE = re.compile(r"(?:\d+\.)?module_\d+(?:\.|$)")
# A module's name may hold dots and numbers, and so may a GPU's: `sm_8.0_gpu`.
_PREFIX = r"(?:(?P<stamp>\d+)\.)?(?P<prefix>module_\d+(?:\..+?)??)\."
_FORM = r"\.(?P<form>txt|(?:hlo\.)?pb(?:txt)?|dot)"
_ENDS = re.compile(
    rf"{_PREFIX}(?P<end>(?:before|(?:sm_\d+\.)?\w*after)_optimizations){_FORM}",
)
_STEP = re.compile(
    rf"{_PREFIX}(?P<number>\d{{4,}})\.(?P<pipeline>[^\d.][^.]*)"
    rf"\.after_(?P<after>.+?)(?:\.before_(?P<before>.+?))?{_FORM}"
)


@dataclass(frozen=True)
class Dumped:
    """A file that holds a module's HLO: one of the two ends, or a numbered step."""

    path: Path
    prefix: str
    form: str
    # The time that `--xla_dump_include_timestamp` puts in front.
    stamp: str = ""
    end: str = ""
    number: int = -1
    pipeline: str = ""
    # The pass that has just run, and the next. A pass that dumps its own steps has no next.
    after: str = ""
    before: str = ""

    @property
    def is_first(self) -> bool:
        return self.end == "before_optimizations"

    @property
    def is_last(self) -> bool:
        return bool(self.end) and not self.is_first

    @property
    def order(self) -> tuple[bool, int]:
        return self.is_last, self.number

    @property
    def backend(self) -> str:
        return self.end.removesuffix("after_optimizations").rstrip("_") if self.is_last else ""

    @property
    def title(self) -> str:
        if self.after == START:
            return "pipeline start"
        return self.end or (self.after if self.before else self.pipeline)

    @property
    def step(self) -> str:
        """Which of its own steps a pass has reached, if it dumps them."""
        return "" if self.before or self.after == START else self.after.replace("_", " ")


def plain_name(path: Path) -> str:
    return _COMPRESSED.sub("", path.name)


def dumped(path: Path) -> Dumped | None:
    name = plain_name(path)
    if not (found := _ENDS.fullmatch(name) or _STEP.fullmatch(name)):
        return None
    parts = found.groupdict("")
    return Dumped(path, number=int(parts.pop("number", -1)), **parts)


def is_of_a_module(name: str) -> bool:
    return bool(_MODULE.match(name))


def is_source(path: Path) -> bool:
    return plain_name(path) == SOURCE and is_of_a_module(path.parent.name)


def is_protobuf(path: Path) -> bool:
    name = plain_name(path)
    return name.endswith((".hlo.pb", ".hlo.pbtxt")) or (
        is_of_a_module(name) and name.endswith(".pb")
    )


def module_name(prefix: str) -> str:
    return prefix.partition(".")[2] or prefix
