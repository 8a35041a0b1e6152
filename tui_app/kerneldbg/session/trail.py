"""One value on its way through the passes, and the words for what became of it."""

from typing import NamedTuple

from kerneldbg.errors import KerneldbgError
from kerneldbg.session.places import outline_line, text_line
from kerneldbg.trace.following import Spot, followed, spot_at
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

NO_VALUE = "This line has no value to follow. V follows one of MLIR, HLO, ONNX or LLVM IR."


class Footprint(NamedTuple):
    """What a stage has of the value. `row` is the spot's in the stage's outline."""

    spot: Spot | None
    row: int | None
    words: str
    is_sure: bool = True


def begun(stage: Stage, line: int | None, name: str | None, in_outline: bool) -> Footprint:
    line = text_line(stage, line) if line is not None and in_outline else line
    if line is None or not (spot := spot_at(stage, line, name)):
        raise KerneldbgError(NO_VALUE)
    return Footprint(spot, outline_line(stage, spot.line), f"Following {spot.name}: n and p step.")


def continued(trace: Trace, last: Spot, stage: Stage) -> Footprint:
    fate, spot = followed(last, stage)
    old = f"{last.name} of stage {trace.position(last.stage)}"
    is_later = trace.position(stage) > trace.position(last.stage)
    if not spot:
        if fate == "elsewhere":
            return Footprint(None, None, f"{old} is in code that this stage does not show.", False)
        return Footprint(None, None, f"{old} is lost: nothing here is known to be it.", False)
    words = {
        "kept": f"Following {spot.name}{f', which is {old}' * (spot.name != last.name)}.",
        "replaced": f"Following {spot.name}, which seems to stand for {old}.",
        "fused": f"{old} seems {'fused or folded into' if is_later else 'not yet split from'} "
        f"{spot.name}. Following that.",
    }
    return Footprint(spot, outline_line(stage, spot.line), words[fate], fate == "kept")
