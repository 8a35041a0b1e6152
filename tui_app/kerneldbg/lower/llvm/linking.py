"""Puts someone else's code into a module of ours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.module import Module
from kerneldbg.llvm import model
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.tokens import renamed, uncommented
from kerneldbg.llvm.writer import write


def linked_name(number: int, name: str) -> str:
    """Of what module `number` defines."""
    return f"linked{number}.{name}"


def linked(text: str, modules: Sequence[Module]) -> str:
    """They lose their metadata, which only informs."""
    if not modules:
        return text
    ours, joined = parse(text), model.Module()
    for code in (_apart(number, each.text) for number, each in enumerate(modules)):
        for name, type_ in code.types.items():
            if joined.types.get(name, type_) != type_:
                raise NotRunnableError(f"two modules that it calls differ on the type %{name}")
        joined = replace(
            joined.adding(
                *(
                    _bare(each)
                    for name, each in code.functions.items()
                    if name not in ours.functions
                ),
                *(replace(each, metadata=()) for each in code.globals.values()),
            ),
            types={**joined.types, **code.types},
            comdats={**joined.comdats, **code.comdats},
        )
    return f"{write(joined)}\n{text}"


def _apart(number: int, text: str) -> model.Module:
    code = parse(text)
    own = {*code.definitions, *(name for name, each in code.globals.items() if each.initialiser)}
    return parse(
        renamed(uncommented(text), lambda name: linked_name(number, name) if name in own else name)
    )


def _bare(function: model.Function) -> model.Function:
    def stripped(instruction: model.Instruction) -> Iterator[model.Instruction]:
        if not instruction.callee.startswith(("llvm.dbg.", "llvm.experimental.noalias.")):
            yield replace(instruction, metadata=())

    return replace(function.rewritten(stripped), metadata=())
