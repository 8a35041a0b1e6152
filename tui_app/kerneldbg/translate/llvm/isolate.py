"""The part of a module that one function needs, or the reason why we will not run it.

Every symbol but the routines that we allow gets a prefix. So a spelling that the checks here miss
still cannot bind to anything in the worker's process.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerneldbg.errors import NotRunnableError
from kerneldbg.llvm.model import Function, Module, Parameter, Variable
from kerneldbg.llvm.tokens import renamed
from kerneldbg.llvm.types import VOID, FunctionType, NamedType, Type
from kerneldbg.llvm.values import Assembly, Expression, Global, Operand
from kerneldbg.llvm.vocabulary import words
from kerneldbg.llvm.writer import write
from kerneldbg.native.target import host
from kerneldbg.translate.llvm.upgrade import upgraded, upgraded_variable

_ROUTINES = re.compile(
    r"llvm\.[\w.]+|(?:a?(?:sin|cos|tan)h?|atan2|sincos|exp(?:2|10|m1)?|log(?:2|10|1p|b)?|ilogb|pow"
    r"|sqrt|cbrt|hypot|erfc?|[lt]gamma|fabs|floor|ceil|trunc|l{0,2}(?:round|rint)|roundeven"
    r"|nearbyint|fmod|remainder|remquo|copysign|nextafter|fdim|fmax|fmin|fma|frexp|ldexp|modf"
    r"|scalbn)[fl]?|l{0,2}abs|__(?:extend|trunc)[hbsd]f[hbsd]f2|__gnu_[hf]2[hf]_ieee"
    r"|mem(?:cpy|move|set|cmp|chr)|bcmp|bzero|strlen|malloc|calloc|realloc|aligned_alloc"
    r"|posix_memalign|free|printf|puts|putchar"
)
_MADE_BY_A_PASS = re.compile(r"switch\.table\.|\.?str\b|\.memset_pattern|__const\.")
# All that the LLVM that we run still has.
_CONSTANT_OPCODES = words(
    "getelementptr trunc ptrtoint ptrtoaddr inttoptr bitcast addrspacecast add sub xor "
    "extractelement insertelement shufflevector"
)
_ARCHITECTURES = {"amd64": "x86_64", "x86_64h": "x86_64", "arm64": "aarch64", "arm64e": "aarch64"}
_TARGET_INTRINSIC = re.compile(
    r"llvm\.(x86|aarch64|arm|nvvm|amdgcn|riscv|ppc|wasm|s390|hexagon|loongarch|spv)\.([a-z0-9]+)"
)


def private(name: str) -> str:
    """What the isolated text calls a symbol that the file defines, without the `@`."""
    return "file." + re.sub(r"[^A-Za-z0-9_.]", lambda found: f"${ord(found[0]):x}$", name)


@dataclass(frozen=True)
class Isolated:
    """`module` has the file's own names. `external` are those that get no prefix."""

    module: Module
    external: frozenset[str]

    def text(self) -> str:
        """Each instruction is on the line that it has in the file."""
        text = write(self.module, keep_lines=True)
        return renamed(text, lambda name: name if name in self.external else private(name))


def isolated(module: Module, roots: Sequence[str]) -> Isolated:
    _admit_module(module)
    needed: list[Function | Variable] = []
    external = set()
    # A dump leaves out declarations, so each symbol is kept with the type of its first use.
    uses: dict[str, Type] = dict.fromkeys(roots, VOID)
    for name in (queue := [*uses]):
        symbol = module.functions.get(name) or module.globals.get(name)
        if not symbol or _is_external(symbol):
            _admit_routine(name, symbol)
            external.add(name)
        if isinstance(symbol, Variable):
            symbol = upgraded_variable(symbol)
        else:
            symbol = upgraded(symbol, module) if symbol else _declaration(name, uses[name])
        needed.append(symbol)
        for operand in _admitted_operands(symbol, module):
            if isinstance(operand.value, Global) and operand.value.name not in uses:
                uses[operand.value.name] = operand.type
                queue.append(operand.value.name)
    return Isolated(Module(types=module.types).adding(*needed), frozenset(external))


def architecture(triple: str) -> str:
    name = triple.partition("-")[0]
    return _ARCHITECTURES.get(name, name)


def _is_external(symbol: Function | Variable) -> bool:
    return not (symbol.is_definition if isinstance(symbol, Function) else symbol.initialiser)


def _declaration(name: str, type_: Type) -> Function:
    if not isinstance(type_, FunctionType):
        return Function(name, VOID)
    parameters = (Parameter(at, str(at), each) for at, each in enumerate(type_.parameters))
    return Function(name, type_.result, tuple(parameters), type_.variadic)


def _admit_module(module: Module) -> None:
    if "module asm" in module.properties:
        raise NotRunnableError("module asm is refused")
    for name in ("llvm.global_ctors", "llvm.global_dtors"):
        if (table := module.globals.get(name)) and table.initialiser:
            for each in table.initialiser.walk():
                if isinstance(each.value, Global):
                    raise NotRunnableError(
                        f"line {table.line}: @{name} is refused: it would run {each.value}"
                    )
    triple = module.properties.get("target triple")
    if triple and architecture(triple) not in (architecture(host().triple), "unknown"):
        raise NotRunnableError(f"it is for {triple}, and this is {host().triple}")


def _admit_routine(name: str, symbol: Function | Variable | None) -> None:
    shown = name.encode("unicode_escape").decode()
    if not symbol and _MADE_BY_A_PASS.match(name):
        raise NotRunnableError(
            f"it uses @{shown}, which no dump has shown yet; -print-module-scope prints all"
        )
    if not _ROUTINES.fullmatch(name) or isinstance(symbol, Variable):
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


def _admitted_operands(symbol: Function | Variable, module: Module) -> Iterator[Operand]:
    for line, operand in _operands(symbol, module):
        value = operand.value
        if isinstance(value, Assembly):
            raise NotRunnableError(f"line {line}: inline assembly is refused")
        if isinstance(value, Expression):
            if value.opcode not in _CONSTANT_OPCODES:
                raise NotRunnableError(
                    f"line {line}: "
                    f"the LLVM that kerneldbg runs no longer has `{value.opcode}` in constants"
                )
            _require_type(value.type, module)
        yield operand


def _operands(symbol: Function | Variable, module: Module) -> Iterator[tuple[int, Operand]]:
    """Each with its line."""
    if isinstance(symbol, Variable):
        if symbol.kind == "ifunc":
            raise NotRunnableError(f"line {symbol.line}: the ifunc @{symbol.name} is refused")
        if symbol.initialiser:
            yield from ((symbol.line, each) for each in symbol.initialiser.walk())
        return
    for kind, constant in symbol.constants:
        if kind != "personality":
            raise NotRunnableError(
                f"line {symbol.line}: machine code before @{symbol.name} is refused"
            )
        yield from ((symbol.line, each) for each in constant.walk())
    for instruction in symbol.instructions:
        _require_type(instruction.source_type or instruction.type, module)
        yield from ((instruction.line, each) for each in instruction.walk())


def _require_type(type_: Type | None, module: Module) -> None:
    if isinstance(type_, NamedType) and type_.name not in module.types:
        raise NotRunnableError(f"the type {type_} is not defined here")
    for part in type_.parts if type_ else ():
        _require_type(part, module)
