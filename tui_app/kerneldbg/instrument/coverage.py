"""A module that also records which of its blocks ran."""

from dataclasses import dataclass, replace

from kerneldbg.instrument.flow import in_order, reachable_functions, user_line
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.names import Names
from kerneldbg.ir.numbers import integer
from kerneldbg.llvm import model
from kerneldbg.llvm.model import Block, Function, Instruction, verbatim
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.values import Attributes, Global
from kerneldbg.llvm.writer import write

# Characters, beyond which reading and writing a module costs more than compiling it.
LONGEST_TEXT = 2 << 20
_MARKS = Global("coverage marks")
# A function that marks its blocks no longer keeps these promises.
_PURITY = frozenset({"memory", "readnone", "readonly", "writeonly", "argmemonly", "speculatable"})


@dataclass(frozen=True)
class Counted:
    """Byte n of `buffer` is set to 1 when block n runs, and is otherwise left as it was."""

    module: Module
    buffer: Buffer
    # For each block, the lines of the user's file that it has.
    blocks: tuple[tuple[int, ...], ...]
    # And a hash of what it does, whatever its values are called.
    digests: tuple[int, ...]


def counted(module: Module) -> Counted | None:
    """None if every run takes the same path, or it is too large to be worth it."""
    if module.has_one_path or len(module.text) > LONGEST_TEXT:
        return None
    code = parse(module.text)
    functions = reachable_functions(code, (each.symbol for each in module.launches))
    branches = ((f, each) for f in functions for each in f.instructions if each.opcode != "phi")
    if not any(each.labels[1:] and user_line(code, f, each) for f, each in branches):
        return None
    lines = {
        (function.name, block.label): (own, _digest(block))
        for function in functions
        for block in in_order(function)
        if _does_work(block) and (own := _lines(code, function, block))
    }
    if not lines:
        return None
    numbers = {key: number for number, key in enumerate(lines)}
    taken = [each.name for each in module.buffers] + [each.name for each in module.views]
    name = Names(taken).fresh("blocks_run")
    buffer = Buffer(name, integer(8, False), (len(lines),), "output")
    launches = tuple(
        replace(each, symbol=f"coverage.{number}", buffers=(*each.buffers, name))
        for number, each in enumerate(module.launches)
    )
    parts = [
        write(code.adding(*(_marking(each, numbers) for each in functions)), keep_lines=True),
        f"{_MARKS} = internal global ptr null",
        *map(_launcher, launches, module.launches),
    ]
    buffers = (*module.buffers, buffer)
    marking = replace(module, text="\n".join(parts), buffers=buffers, launches=launches)
    return Counted(marking, buffer, *zip(*lines.values(), strict=True))


def _does_work(block: Block) -> bool:
    *body, last = block.instructions
    returns = last.opcode == "ret" and bool(last.operands)
    return last.opcode != "unreachable" and (returns or any(e.opcode != "phi" for e in body))


def _digest(block: Block) -> int:
    numbers = (n for each in block.instructions for o in each.operands for n in o.numbers)
    return hash((*((each.opcode, each.predicate) for each in block.instructions), *numbers))


def _lines(code: model.Module, function: Function, block: Block) -> tuple[int, ...]:
    return tuple(sorted({user_line(code, function, each) for each in block.instructions} - {0}))


def _marking(function: Function, numbers: dict[tuple[str, str], int]) -> Function:
    def marked(block: Block) -> Block:
        *body, last = map(impure_call, block.instructions)
        if (number := numbers.get((function.name, block.label))) is not None:
            # Nothing may come between a `musttail` call and its return.
            at = sum(each.opcode in ("phi", "landingpad") for each in body)
            marks, mark = f'%"marks {number}"', f'%"mark {number}"'
            body[at:at] = [
                verbatim(f"{marks} = load ptr, ptr {_MARKS}"),
                verbatim(f"{mark} = getelementptr i8, ptr {marks}, i64 {number}"),
                verbatim(f"store i8 1, ptr {mark}"),
            ]
        return replace(block, instructions=(*body, last))

    blocks = tuple(map(marked, function.blocks))
    return replace(function, blocks=blocks, attributes=impure(function.attributes))


def impure(attributes: Attributes) -> Attributes:
    return Attributes(each for each in attributes if each.name not in _PURITY)


def impure_call(instruction: Instruction) -> Instruction:
    if not (instruction.target and instruction.attributes):
        return instruction
    return replace(instruction, attributes=impure(instruction.attributes))


def _launcher(outer: Launch, inner: Launch) -> str:
    pointers = [f"ptr %buffer{n}" for n in range(len(inner.buffers))]
    box = [f"i64 %bound{n}" for n in range(2 * len(inner.shape))]
    return f"""define void @{outer.symbol}({", ".join([*pointers, "ptr %marks", *box])}) {{
  store ptr %marks, ptr {_MARKS}
  call void {Global(inner.symbol)}({", ".join([*pointers, *box])})
  ret void
}}
"""
