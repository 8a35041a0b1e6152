"""Names an intermediate by all that decides its contents: its code, its boxes and its operands."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping

from kerneldbg.ir.module import Module
from kerneldbg.llvm.origins import without_origins
from kerneldbg.native.protocol import Box

_NAME = r'@"[^"\n]*"|@[-\w$.]+|[!#]\d+'
_DEFINITION = re.compile(
    rf"^define [^@\n]*({_NAME})(?s:.*?)^}}|^(?:attributes )?({_NAME}) = .*", re.M
)


def fingerprints(
    module: Module, optimised: bool, boxes: list[list[Box]], inputs: Mapping[str, int]
) -> dict[str, bytes]:
    """Those of the tensors that have one. `inputs` identifies the contents of each input."""
    if not module.program:
        # Only a launch that came from a formula is known to write nothing but its own tensor.
        return {}
    text = without_origins(module.text)
    definitions = {each[1] or each[2]: each[0] for each in _DEFINITION.finditer(text)}
    buffers = {each.name: each for each in module.buffers}
    writers = Counter(module.place(launch.tensor)[0] for launch in module.launches)
    known: dict[str, bytes] = {}
    for launch, cut in zip(module.launches, boxes, strict=True):
        if launch.tensor not in buffers or writers[launch.tensor] > 1:
            continue
        operands = []
        for name, offset in map(module.place, launch.buffers):
            scratch = name == launch.tensor or buffers[name].role == "local"
            contents = "scratch" if scratch else inputs.get(name, known.get(name))
            operands.append((contents, buffers[name].bytes, offset))
        all_known = all(contents is not None for contents, _, _ in operands)
        if all_known and f"@{launch.symbol}" in definitions:
            code = _code(f"@{launch.symbol}", definitions)
            description = repr((code, optimised, cut, operands))
            known[launch.tensor] = hashlib.sha256(description.encode()).digest()
    return known


def _code(root: str, definitions: Mapping[str, str]) -> list[str]:
    """A function and all that it refers to, renumbered so that its neighbours leave no trace."""
    reached = [root]

    def renumbered(found: re.Match[str]) -> str:
        if found[0] not in definitions:
            return found[0]
        if found[0] not in reached:
            reached.append(found[0])
        return f"<{reached.index(found[0])}>"

    return [re.sub(_NAME, renumbered, definitions[name]) for name in reached]
