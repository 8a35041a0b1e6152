"""The stages that a user adds to traces: making them, taking them back, and saving them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kerneldbg import files
from kerneldbg.errors import InputError
from kerneldbg.ir.names import identifier
from kerneldbg.session.exporting import as_files
from kerneldbg.session.watching import Bookmark
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

SUFFIXES = {"expr": ".kd", "mlir": ".mlir", "hlo": ".hlo", "llvm": ".ll"}


def file_name(trace: Trace, tip: Stage) -> str:
    return f"{identifier(trace.name)}-branch{SUFFIXES[tip.level]}"


class Branches:
    def __init__(self) -> None:
        # In the order in which they were made.
        self.made: dict[Stage, Trace] = {}
        self.saved: set[Stage] = set()
        # Edits that could not be read, by the stage that was edited.
        self.drafts: dict[Bookmark, str] = {}
        # Where each left its file. It returns there if a reload loses that stage for a while.
        self._roots: dict[Stage, Bookmark] = {}

    @property
    def unsaved(self) -> int:
        tips = (stage for stage, trace in self.made.items() if trace.tip(stage) is stage)
        return sum(tip not in self.saved for tip in tips) + len(self.drafts)

    def add(self, trace: Trace, parent: Stage, stage: Stage) -> Stage:
        self.made[trace.branch(stage, parent)] = trace
        if parent not in self.made:
            self._roots[stage] = Bookmark.of(trace, parent)
        return stage

    def newest(self, trace: Trace) -> Stage | None:
        return next((each for each in reversed(self.made) if self.made[each] is trace), None)

    def remove(self, tip: Stage) -> None:
        trace = self.made.pop(tip)
        trace.remove([tip, *trace.lowering(tip)])

    def save(self, tip: Stage, target: Path, overwrite: bool = False) -> None:
        """Expressions are saved from stage 0 on. Other code, and one `.expr`, is the tip alone."""
        trace, suffix = self.made[tip], target.suffix.lower()
        is_text = not tip.program or (tip.level == "hlo" and suffix not in (".kd", ".expr"))
        stages = [tip] if is_text or suffix == ".expr" else trace.lineage(tip)
        if is_text:
            contents = {target: tip.listing.text}
        else:
            contents = as_files(trace, stages, target, "kd" if suffix == ".kd" else "expr")
        files.save(contents, overwrite)
        self.saved.update(stages)

    def graft(self, successors: Mapping[Trace, Trace]) -> None:
        """Moves every branch to the trace that was read in place of its own."""
        old, saved, roots = self.made, self.saved, self._roots
        if lost := next((trace for trace in old.values() if trace not in successors), None):
            raise InputError(f"{lost.path}: {lost.name} is no longer there, and it has branches")
        self.made, self.saved, self._roots = {}, set(), {}
        # Results are kept by stage, so only a copy is checked against the new reference.
        copies = {stage: replace(stage) for stage in old}
        for stage, before in old.items():
            trace, copy = successors[before], copies[stage]
            root = roots.get(stage)
            parent = root.nearest(trace) if root else copies[before.branches[stage]]
            self.add(trace, parent, copy)
            if root:
                self._roots[copy] = root
            if stage in saved:
                self.saved.add(copy)
