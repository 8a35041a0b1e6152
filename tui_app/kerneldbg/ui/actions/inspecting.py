"""Opens the number inspector on the chosen element."""

from kerneldbg.session.shown import Format, Program
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.inspector import BYTE_FORMATS, Inspector, Numbers


def inspect(bench: Bench) -> None:
    result, stage = bench.report[bench.stage], bench.stage
    wrong = result.wrong_codes
    used = _formats((stage.source or stage).program or bench.trace.reference(stage).program)
    formats = sorted(
        BYTE_FORMATS, key=lambda each: (not wrong.get(each), each not in used, not each.is_float)
    )
    heading = f"Numbers: {bench.trace.title(stage)}"
    if chosen := bench.output.chosen():
        chosen = chosen._replace(name=bench.trace.reference(stage).respelled(chosen.name))
    bench.app.push_screen(Inspector(heading, Numbers(chosen, formats, wrong)))


def _formats(program: Program | None) -> set[Format]:
    if not program:
        return set()
    return {each.type for each in program.tensors} | {node.type for node in program.nodes()}
