"""A stage as text for the user's editor, and the edited text as a stage."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from kerneldbg.errors import InputError
from kerneldbg.formats.load import read
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir import notation
from kerneldbg.ir.admission import require_formulas
from kerneldbg.session.branches import SUFFIXES
from kerneldbg.trace.stage import Stage


def text_of(stage: Stage) -> str:
    if stage.source:
        raise InputError(f"stage {stage.name} is made by lowering; edit {stage.source.name}")
    if stage.level not in SUFFIXES:
        raise InputError(f"stage {stage.name} is not an expression, MLIR or LLVM IR")
    if stage.level == "hlo" or not (program := stage.program):
        return stage.listing.text
    require_formulas(program, "be edited as .kd")
    lines = [*notation.declarations(program), *notation.definitions(program, "")]
    return "".join(f"{line.text}\n" for line in lines)


def file_name(stage: Stage) -> str:
    return f"edit{SUFFIXES[stage.level]}"


def in_editor(text: str, name: str) -> tuple[str, int]:
    """The text as the editor left it, and the editor's exit status."""
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    with tempfile.TemporaryDirectory(prefix="kerneldbg-") as folder:
        path = Path(folder, name)
        try:
            path.write_text(text, "utf-8")
            status = subprocess.run([*shlex.split(editor), path], check=False).returncode
            return path.read_text("utf-8", errors="replace"), status
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot edit with {editor}: {cause}; set $EDITOR") from None


def stage_from(text: str, original: Stage, options: ReadOptions) -> Stage:
    name = file_name(original)
    traces = read(Source(name, data=text.encode()), options)
    named = [each for each in traces if each.name == original.function]
    if len(traces := named or traces) != 1 or len(traces[0].given) != 1:
        raise InputError(f"{name}: it should hold one kernel, in one stage")
    return replace(traces[0].given[0], name="edit")
