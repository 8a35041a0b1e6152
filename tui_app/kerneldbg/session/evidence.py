"""The budget on the outputs that are kept for a log's stages, of which there may be thousands."""

from dataclasses import replace

from kerneldbg.caches import release_freed
from kerneldbg.check.result import Result

EVIDENCE_BYTES = 8 << 20


class EvidenceBudget:
    """Once it is spent, a stage keeps its outputs only if it goes newly wrong."""

    def __init__(self) -> None:
        self._spent = 0

    def lightened(self, result: Result, before: Result | None = None) -> Result:
        """`before` is the result of the form that its function had before."""
        release_freed()
        self._spent += result.bytes
        if self._spent <= EVIDENCE_BYTES:
            return result
        if not result.fails:
            return replace(result, evidence=None)
        if before and result.repeats(before):
            # A witness holds its inputs, which are made anew when its reference has been dropped.
            return replace(result, evidence=None, witness=before.witness)
        return result
