"""The part of a module that one function needs, or the reason why we will not run it.

Every symbol but the routines that we allow gets a prefix. So a spelling that the checks here miss
still cannot bind to anything in the worker's process.
"""

import functools
import re
from collections.abc import Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.llvm.syntax import NAME, STRING, Entity, entities, names, signature, unquoted
from kerneldbg.formats.llvm.upgrade import declared_from_call, upgraded
from kerneldbg.native.target import host

_ROUTINES = re.compile(
    r"llvm\.[\w.]+|(?:a?(?:sin|cos|tan)h?|atan2|sincos|exp(?:2|10|m1)?|log(?:2|10|1p|b)?|ilogb|pow"
    r"|sqrt|cbrt|hypot|erfc?|[lt]gamma|fabs|floor|ceil|trunc|l{0,2}(?:round|rint)|roundeven"
    r"|nearbyint|fmod|remainder|remquo|copysign|nextafter|fdim|fmax|fmin|fma|frexp|ldexp|modf"
    r"|scalbn)[fl]?|l{0,2}abs|__(?:extend|trunc)[hbsd]f[hbsd]f2|__gnu_[hf]2[hf]_ieee"
    r"|mem(?:cpy|move|set|cmp|chr)|bcmp|bzero|strlen|malloc|calloc|realloc|aligned_alloc"
    r"|posix_memalign|free|printf|puts|putchar"
)
_MADE_BY_A_PASS = re.compile(r"switch\.table\.|\.?str\b|\.memset_pattern|__const\.")
_ASSEMBLY = re.compile(r'asm(?:\s|sideeffect|alignstack|inteldialect|unwind)*"')
_REMOVED_CONSTANT = re.compile(
    r"(?<![-\w.$@%])([sz]ext|fp(?:trunc|ext|to[su]i)|[su]itofp|[su](?:div|rem)|mul|shl|[al]shr|and"
    r"|or|select|[if]cmp \w+|f(?:add|sub|mul|div|rem|neg))(?: n[su]w| exact)* \("
)
_ARCHITECTURES = {"amd64": "x86_64", "x86_64h": "x86_64", "arm64": "aarch64", "arm64e": "aarch64"}
_TARGET_INTRINSIC = re.compile(
    r"llvm\.(x86|aarch64|arm|nvvm|amdgcn|riscv|ppc|wasm|s390|hexagon|loongarch|spv)\.([a-z0-9]+)"
)


def private(name: str) -> str:
    """What the isolated text calls a symbol that the file defines, without the `@`."""
    return "file." + re.sub(r"[^A-Za-z0-9_.]", lambda found: f"${ord(found[0]):x}$", name)


def isolated(text: str, function: str, also: Sequence[str] = ()) -> tuple[str, list[Entity]]:
    """The text, with the file's line numbers, and the functions and globals that are in it."""
    symbols, types = _admitted(text)
    needed, external = _reachable(symbols, [function, *also])
    _require_types(types, needed)
    own = {each.name for each in needed} - set(external)

    def renamed(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        name = unquoted(found[1])
        return f"@{name if name in external and name not in own else private(name)}"

    # LLVM must know a type's size before its first use, and a dump has its types last.
    pieces = [" ".join(each.text.split()) + " " for each in types]
    line = 1
    for each in sorted(needed, key=lambda each: each.line):
        pieces += ["\n" * (each.line - line), each.text, " "]
        line = max(line, each.line) + each.text.count("\n")
    code = re.sub(rf"@({NAME})|%{NAME}|{STRING}", renamed, "".join(pieces))
    missing = [name for name in external if name not in {each.name for each in needed}]
    stand_ins = [declared_from_call(name, code) or f"declare void @{name}()" for name in missing]
    return "\n".join([code, *stand_ins, ""]), needed


@functools.lru_cache(maxsize=8)
def _admitted(text: str) -> tuple[dict[str, Entity], tuple[Entity, ...]]:
    """The symbols and the types of a module, which all its functions share."""
    everything = entities(text)
    _admit_module(everything)
    symbols = {each.name: each for each in everything if each.kind == "declare"}
    symbols |= {each.name: each for each in everything if each.kind in ("define", "global")}
    return symbols, tuple(each for each in everything if each.kind == "type")


def _admit_module(everything: tuple[Entity, ...]) -> None:
    for each in everything:
        if each.kind == "module":
            raise NotRunnableError(f"line {each.line}: module asm is refused")
        if each.name in ("llvm.global_ctors", "llvm.global_dtors") and each.symbols[1:]:
            raise NotRunnableError(
                f"line {each.line}: @{each.name} is refused: it would run @{each.symbols[1]}"
            )
        triple = re.match(r'target\s+triple\s*=\s*"([^"]+)"', each.text)
        if triple and architecture(triple[1]) not in (architecture(host().triple), "unknown"):
            raise NotRunnableError(f"it is for {triple[1]}, and this is {host().triple}")


def architecture(triple: str) -> str:
    name = triple.partition("-")[0]
    return _ARCHITECTURES.get(name, name)


def _reachable(table: dict[str, Entity], roots: list[str]) -> tuple[list[Entity], list[str]]:
    """The entities, upgraded, and the names of the routines that they take from outside."""
    needed, external = [], []
    queue, seen = [*roots], {*roots}
    for name in queue:
        entity = table.get(name)
        if entity is None or entity.kind == "declare" or _is_external_global(entity):
            _admit_routine(name, entity)
            external.append(name)
        if entity:
            needed.append(current := Entity(entity.kind, name, upgraded(entity), entity.line))
            _admit_code(entity, current)
            queue += [each for each in dict.fromkeys(current.symbols) if each not in seen]
            seen.update(current.symbols)
    return needed, external


def _is_external_global(entity: Entity) -> bool:
    pattern = rf"@{NAME}\s*=\s*extern(?:al|_weak)\b(?![\w\s]*\b(?:alias|ifunc)\b)"
    return bool(re.match(pattern, entity.text))


def _admit_routine(name: str, entity: Entity | None) -> None:
    shown = name.encode("unicode_escape").decode()
    if not entity and _MADE_BY_A_PASS.match(name):
        raise NotRunnableError(
            f"it uses @{shown}, which no dump has shown yet; -print-module-scope prints all"
        )
    if not _ROUTINES.fullmatch(name) or (entity and entity.kind == "global"):
        raise NotRunnableError(
            f"it uses @{shown}, which is not defined here; "
            "external symbols other than maths, memory and print routines are refused"
        )
    if found := _TARGET_INTRINSIC.match(name):
        # LLVM aborts on an instruction that the CPU lacks, which would look like the code's fault.
        features = host().features.replace(".", "").split(",")
        feature = {"avx512": "avx512f"}.get(found[2], found[2])
        if not architecture(host().triple).startswith(found[1]) or f"-{feature}" in features:
            raise NotRunnableError(f"it uses @{shown}, which this CPU does not have")


def _admit_code(original: Entity, entity: Entity) -> None:
    code = re.sub(STRING, lambda found: '"' + re.sub(".", " ", found[0][1:-1]) + '"', entity.text)
    if found := _ASSEMBLY.search(code):
        raise NotRunnableError(f"line {entity.line_at(found.start())}: inline assembly is refused")
    if entity.kind == "global" and re.match(rf"@{NAME}\s*=[\w\s]*\bifunc\b", code):
        raise NotRunnableError(f"line {entity.line}: the ifunc @{entity.name} is refused")
    if entity.kind == "define" and re.search(r"\b(prologue|prefix) ", signature(original).tail):
        raise NotRunnableError(f"line {entity.line}: machine code before @{entity.name} is refused")
    if found := _REMOVED_CONSTANT.search(code):
        raise NotRunnableError(
            f"line {entity.line_at(found.start())}: "
            f"the LLVM that kerneldbg runs no longer has `{found[1]}` in constants"
        )


def _require_types(types: Sequence[Entity], needed: list[Entity]) -> None:
    known = {each.name for each in types}
    sized = rf"\b(?:alloca|load|getelementptr(?: inbounds| nusw| nuw)*) (%{NAME})|(%{NAME})\*"
    for entity in needed:
        for found in re.finditer(f"{sized}|{STRING}", entity.text):
            if unknown := set(names(found[1] or found[2] or "", "%")) - known:
                raise NotRunnableError(f"the type %{unknown.pop()} is not defined here")
