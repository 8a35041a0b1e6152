"""What a reduced folder holds, in words to paste into a bug tracker."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kerneldbg.phrases import counted, listed
from kerneldbg.text import one_line

MOST_OPS = 16


@dataclass(frozen=True)
class Shown:
    """One of the two files. `ops` is None if it has no graph."""

    file: str
    stage: str
    ops: Sequence[str] | None

    def __str__(self) -> str:
        if self.ops is None:
            return f"stage {self.stage}"
        if not self.ops:
            return f"stage {self.stage}; no ops"
        return f"stage {self.stage}; {counted(len(self.ops), 'op')}: {listed(self.ops, MOST_OPS)}"


@dataclass(frozen=True)
class Account:
    trace: str
    files: tuple[Shown, Shown]
    command: str
    failure: str
    # The first wrong value of the whole stage, in words.
    culprit: str
    # Each input's name and type.
    inputs: Sequence[str]
    sizes: Mapping[int, int]
    # The user's weights that are in the files.
    kept: Sequence[str]
    replaced: int
    # What of the user's the saved inputs come from, if anything.
    fed: str

    @property
    def summary(self) -> str:
        before, after = (each.ops for each in self.files)
        size = "its function alone"
        if before is not None and after is not None:
            size = f"{counted(len(before), 'op')} before and {len(after)} after"
        return f"stage {self.files[1].stage}, cut down to {size}"

    @property
    def privacy(self) -> str:
        if self.kept:
            weights = (
                "The files hold weights of the original, since the fault was not shown without "
                f"them: {listed(self.kept)}."
            )
        else:
            weights = "The files hold no weight of the original."
        replaced = f" Seeded stand-ins replace {counted(self.replaced, 'weight')}." * bool(
            self.replaced
        )
        fed = f" The saved inputs come from {self.fed}, since generated ones miss the fault."
        return weights + replaced + fed * bool(self.fed)

    @property
    def report(self) -> str:
        """Names from users' files stay inside an indented block, where Markdown is only text."""
        shrunk = [f"{old} to {new}" for old, new in sorted(self.sizes.items()) if old != new]
        rows = [
            ("reduced from", self.trace),
            *((each.file, str(each)) for each in self.files),
            ("first wrong value", self.culprit),
            ("inputs.npz", listed(self.inputs, MOST_OPS)),
            ("sizes shrunk", ", ".join(shrunk)),
            ("result", self.failure),
            ("weights", self.privacy),
        ]
        table = (f"    {name:<18} {one_line(text)}" for name, text in rows if text)
        opening = ["## A step of the compiler changes the result", ""]
        opening += ["The two attached files should compute the same, but they do not.", ""]
        closing = ["", "To see it, run this in their folder:", "", f"    {self.command}", ""]
        return "\n".join(itertools.chain(opening, table, closing))
