"""One function of a module with all that it needs, in the module's own spelling."""

import re

from kerneldbg.llvm.entities import entities
from kerneldbg.llvm.tokens import NAME, STRING, unquoted

_SIGILS = {"define": "@", "declare": "@", "global": "@", "metadata": "!", "comdat": "$"}
_REFERENCE = re.compile(rf"([@$]|!(?=\d))({NAME})|{STRING}")
# They tell how to read the rest: its debug information, for one.
_ROOTS = ("!llvm.module.flags", "!llvm.dbg.cu")
_UNNEEDED = ("stray", "summary", "uselistorder", "uselistorder_bb", "source_filename")


def alone(text: str, function: str) -> str:
    keyed = [
        (_SIGILS[each.kind] + each.name if each.kind in _SIGILS else "", each.text)
        for each in entities(text)
        if each.kind not in _UNNEEDED
    ]
    texts = dict(keyed)
    needed: set[str] = set()
    waiting = [f"@{function}", *_ROOTS]
    while waiting:
        if (key := waiting.pop()) in texts and key not in needed:
            needed.add(key)
            found = _REFERENCE.findall(texts[key])
            waiting += [sigil + unquoted(name) for sigil, name in found if sigil]
            # A bare `comdat` is the one of its own name.
            waiting.append(f"${key[1:]}")
    return "".join(f"{own}\n" for key, own in keyed if not key or key in needed)
