"""Work is done where it is written, so every timepoint has been reached."""

from kerneldbg.compilers.iree.running.stream.spelling import Spelled, means
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import BOOL
from kerneldbg.translate.running.machine import Machine, Results

REACHED = Const(BOOL, False)


@means(
    "stream.timepoint.immediate",
    "stream.timepoint.import",
    "stream.timepoint.export",
    "stream.timepoint.join",
    "stream.timepoint.chain_external",
)
def _reached(_: Machine, spelled: Spelled) -> Results:
    return [REACHED for _ in spelled.op.results]


@means("stream.timepoint.await")
def _await(_: Machine, spelled: Spelled) -> Results:
    return [each.value for each in spelled.operands[1:]]


@means("stream.timepoint.barrier")
def _barrier(_: Machine, spelled: Spelled) -> Results:
    return spelled.operands[0].value, REACHED
