"""What the readers of logs ask of a compiler. Each answer defaults to "nothing special"."""

import re
from collections.abc import Iterable, Mapping, Sequence

from kerneldbg.mlir.diagnostics import Diagnostic
from kerneldbg.mlir.operation import Operation
from kerneldbg.trace.trace import Trace

# Workgroups along x, y and z.
Counts = tuple[int, ...]


class Compiler:
    """A log does not say who wrote it, so every compiler is asked, and knows its own names."""

    # The phases of its compile, in order, each with the passes that show it to have begun.
    phases: Mapping[str, re.Pattern[str]] = {}

    def is_host(self, op: str, text: str) -> bool:
        """Whether a function in MLIR, defined by that op, drives a device, and is out of scope."""
        return False

    def ends_as_host(self, op: str) -> bool:
        """Whether this op defines a model or a part of one, which ends as host code."""
        return False

    def is_detached(self, text: str) -> bool:
        """Whether a kernel has its last interface, so that later passes leave its model be."""
        return False

    def has_final_buffers(self, text: str) -> bool:
        """Whether a kernel's text alone shows that its interface `is_final`."""
        return False

    def boundary(self, text: str) -> Sequence[str]:
        """The types of the tensors that a model takes and gives, if its text alone shows all."""
        return ()

    def awaits_layout(self, text: str) -> bool:
        """Whether a later pass will still lay out the tensors of such a kernel."""
        return False

    def compiles_aside(self, pass_name: str) -> bool:
        """Whether the pass compiles a module of its own, whose dumps come before the pass's."""
        return False

    def is_aside(self, name: str) -> bool:
        """Whether such a pass gives this name to a function of its module."""
        return False

    def kernel_prefix(self, name: str) -> str:
        """How the later names of a kernel start, if passes lengthen this one."""
        return ""

    def only_rebinds(self, pass_name: str) -> bool:
        """Whether the pass changes where the host puts a kernel's tensors, and nothing else."""
        return False

    def workgroup_counts(self, text: str) -> Iterable[tuple[str, Counts]]:
        """Those that a dump gives, by the name of the function."""
        return ()

    def stating_counts(self, function: str, counts: Counts) -> str:
        """An op that gives them, to stand beside the function in a module."""
        return ""

    def needs_counts(self, function: Operation) -> bool:
        """Whether one call may do only one workgroup's part of the work."""
        return False

    def explain_failure(
        self,
        trace: Trace,
        function: Operation,
        printed: Sequence[Operation],
        note: Diagnostic,
        diagnostics: Sequence[Diagnostic],
    ) -> bool:
        """Fills `trace` if it can tell what is wrong with a function among the ops of `note`."""
        return False
