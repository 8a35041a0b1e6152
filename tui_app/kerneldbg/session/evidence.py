"""The budget on the outputs that are kept for a log's stages, of which there may be thousands."""

from dataclasses import replace

from kerneldbg.caches import release_freed
from kerneldbg.check.result import Result
from kerneldbg.check.verdict import Report
from kerneldbg.trace.stage import Stage

EVIDENCE_BYTES = 8 << 20


class EvidenceBudget:
    """Once it is spent, a stage keeps its outputs only if it goes newly wrong."""

    def __init__(self) -> None:
        self._spent = 0

    def lightened(self, result: Result, stage: Stage, report: Report) -> Result:
        release_freed()
        self._spent += result.bytes
        if self._spent <= EVIDENCE_BYTES:
            return result
        if not result.fails:
            return replace(result, evidence=None)
        earlier = report.trace.earlier(stage)
        if earlier and result.repeats(before := report.own(earlier)):
            # A witness holds its inputs, which are made anew when its reference has been dropped.
            return replace(result, evidence=None, witness=before.witness)
        return result
