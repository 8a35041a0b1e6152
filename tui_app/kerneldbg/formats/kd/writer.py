"""Writes stages as one `.kd` file."""

import json
from collections.abc import Sequence

from kerneldbg.ir import notation
from kerneldbg.ir.admission import require_formulas
from kerneldbg.trace.stage import Stage


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def write(stages: Sequence[Stage], guesses: Sequence[str] = ()) -> str:
    programs = [stage.program for stage in stages if stage.program]
    for each in programs:
        require_formulas(each, "be written as .kd")
    common = all(program.inputs == programs[0].inputs for program in programs)
    lines = [f"assume({_quoted(guess)})" for guess in guesses]
    lines += [line.text for line in notation.declarations(programs[0]) if common]
    for stage, program in zip(stages, programs, strict=True):
        arguments = ", ".join(
            map(_quoted, [stage.name, stage.note] if stage.note else [stage.name])
        )
        lines += ["", f"with stage({arguments}):"]
        lines += [f"    {line.text}" for line in notation.declarations(program) if not common]
        lines += [line.text for line in notation.definitions(program, "    ")]
    return "\n".join(lines).lstrip("\n") + "\n"
