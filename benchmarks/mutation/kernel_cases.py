"""Cases made from the files in `kernels/`, by planting faults and by running pipelines.

A kernel in C is checked as LLVM IR. A comment on its first line holds the values of `--arg`.
"""

import functools
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import toolchain
from benchmarks.mutation import faults, pipelines
from benchmarks.mutation.cases import Case, Files

KERNELS = Path(__file__).parent / "kernels"
TOOLS = ("mlir-opt", "opt", "clang")


@functools.lru_cache(maxsize=256)
def _run(text: str, tool: str, *options: str) -> str | None:
    """None if the tool refuses the text."""
    command = [toolchain.find(tool), *options, "-o", "-", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    return None if done.returncode else done.stdout


def _from_mlir(source: str, fast: bool) -> str:
    return (
        re.sub(r"(arith\.(?:add|mul)f .*) :", r"\1 fastmath<contract> :", source)
        if fast
        else source
    )


def _from_c(source: str, fast: bool) -> str:
    """In SSA form, and otherwise as it was written."""
    flags = ["-ffast-math"] if fast else ["-fno-math-errno", "-ffp-contract=off"]
    unoptimised = ["-O0", "-Xclang", "-disable-O0-optnone", "-fno-discard-value-names"]
    text = _run(source, "clang", "-xc", "-S", "-emit-llvm", *unoptimised, *flags)
    return _run(text, "opt", "-S", "-passes=mem2reg")


@dataclass(frozen=True)
class Language:
    suffix: str
    read: Callable[[str, bool], str]
    optimiser: tuple[str, ...]
    # A mutant that these turn into the same text as its kernel is no fault.
    normalising: tuple[str, ...]
    faults: Sequence[faults.Fault]
    pipelines: Mapping[str, list[str]]
    fast_pipelines: Mapping[str, list[str]]


LANGUAGES = {
    ".mlir": Language(
        ".mlir",
        _from_mlir,
        ("mlir-opt",),
        ("--canonicalize", "--cse"),
        faults.MLIR,
        pipelines.MLIR,
        pipelines.MLIR_FAST,
    ),
    ".c": Language(
        ".ll",
        _from_c,
        ("opt", "-S"),
        ("-passes=default<O1>,strip",),
        faults.LLVM,
        pipelines.LLVM,
        pipelines.LLVM_FAST,
    ),
}


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str
    language: Language

    def cases(self) -> Iterator[Case]:
        language = self.language
        text = language.read(self.source, False)
        for change, mutant in faults.mutants(text, language.faults):
            make = functools.partial(self._mutated, mutant)
            yield Case(self.name, change, True, make, faults.planted(text, mutant))
        for fast, table in ((False, language.pipelines), (True, language.fast_pipelines)):
            for name, options in table.items():
                make = functools.partial(self._transformed, options, fast)
                is_fault = (self.name, name) in pipelines.MISCOMPILED
                yield Case(self.name, name + " with fast maths" * fast, is_fault, make)

    def _mutated(self, mutant: str) -> Files | None:
        text, normalising = self.language.read(self.source, False), self.language.normalising
        same = self._optimised(mutant, normalising) in (None, self._optimised(text, normalising))
        return None if same else self._files(text, mutant)

    def _transformed(self, options: Sequence[str], fast: bool) -> Files | None:
        text = self.language.read(self.source, fast)
        after = self._optimised(text, options)
        return None if after in (None, self._optimised(text, ())) else self._files(text, after)

    def _optimised(self, text: str, options: Sequence[str]) -> str | None:
        return _run(text, *self.language.optimiser, *options)

    def _files(self, before: str, after: str) -> Files:
        mark, *arguments = self.source.partition("\n")[0].split()
        return Files(
            self.language.suffix, (before, after), tuple(arguments) if mark == "//" else ()
        )


def cases(wanted: Callable[[str], bool]) -> Iterator[Case]:
    for path in sorted(KERNELS.iterdir()):
        if wanted(path.name):
            yield from Kernel(path.name, path.read_text(), LANGUAGES[path.suffix]).cases()
