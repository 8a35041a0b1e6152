"""A module that also records which of its blocks ran."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kerneldbg.instrument.flow import in_order, reachable_functions, user_line
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import ATTACHED, Launch, Module, debug_locations
from kerneldbg.ir.names import Names
from kerneldbg.ir.numbers import integer
from kerneldbg.llvm import model
from kerneldbg.llvm.model import Block, Function, Instruction, verbatim
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.skim import Skimmed, skim
from kerneldbg.llvm.values import Attributes, Global
from kerneldbg.llvm.writer import write
from kerneldbg.translate.llvm.isolate import private

# Characters, beyond which parsing and writing a module costs more than compiling it.
LONGEST_TEXT = 2 << 20
MARKS = Global("coverage marks")
# A function that marks its blocks no longer keeps these promises.
_PURITY = frozenset({"memory", "readnone", "readonly", "writeonly", "argmemonly", "speculatable"})
_PHIS = re.compile(r"(?:\n  \S+ = phi [^\n]*)*")
# A function's name, and a label.
Place = tuple[str, str]


@dataclass(frozen=True)
class Counted:
    """Byte n of `buffer` is set to 1 when block n runs, and is otherwise left as it was."""

    module: Module
    buffer: Buffer
    blocks: tuple[Place, ...]
    original: Module

    def unreached(self, reached: Sequence[bool]) -> tuple[list[int], int]:
        """The lines of the user's file that never ran, and a hash of what their blocks do."""
        ran = dict(zip(self.blocks, reached, strict=True))
        if all(reached) or _every_origin_ran(self.original.text, ran):
            return [], 0
        code = parse(self.original.text)
        idle: set[int] = set()
        busy: set[int] = set()
        digests = []
        for place, (block, lines) in _users_blocks(code, self.original).items():
            # A first block with no label has a number for one.
            if ran.get(place, ran.get((place[0], ""))):
                busy.update(lines)
            else:
                idle.update(lines)
                digests.append(_digest(block))
        # One line may be several blocks, of which some did run.
        return sorted(idle - busy), hash(tuple(sorted(digests)))


def _every_origin_ran(text: str, ran: dict[Place, bool]) -> bool:
    """False if only parsing can tell. Mostly an idle block is part of an op that did run."""
    if private("") in text or not (skimmed := skim(text)):
        return False
    places: dict[bool | None, set[str]] = defaultdict(set)
    for function in skimmed.definitions:
        for label, block in skimmed.blocks(function):
            places[ran.get((function.name, label))].update(ATTACHED.findall(block))
    locations = debug_locations(text)
    idle, busy = ({locations.get(at, (at,))[0] for at in places[each]} for each in (False, True))
    return idle - {0} <= busy


def counted(module: Module) -> Counted | None:
    """None if every run takes the same path, or it is too large to be worth it."""
    if module.has_one_path or len(module.text) > LONGEST_TEXT:
        return None
    skimmed = skim(module.text)
    text, blocks = _marked_in_place(skimmed) if skimmed else _rewritten(module)
    if not blocks:
        return None
    marking = with_marks(module, text, len(blocks))
    return Counted(marking, marking.buffers[-1], tuple(blocks), module)


def with_marks(module: Module, text: str, count: int) -> Module:
    """With a `text` that sets some of so many bytes of MARKS, and a last buffer that shows them."""
    taken = [each.name for each in module.buffers] + [each.name for each in module.views]
    name = Names(taken).fresh("blocks_run")
    buffer = Buffer(name, integer(8, False), (count,), "output")
    launches = tuple(
        replace(each, symbol=f"coverage.{number}", buffers=(*each.buffers, name))
        for number, each in enumerate(module.launches)
    )
    parts = [text, _collector(count), *map(_launcher, launches, module.launches)]
    buffers = (*module.buffers, buffer)
    return replace(module, text="\n".join(parts), buffers=buffers, launches=launches)


def _mark(number: int) -> str:
    return f"store i8 1, ptr getelementptr (i8, ptr {MARKS}, i64 {number})"


def _marked_in_place(skimmed: Skimmed) -> tuple[str, list[Place]]:
    """Each line keeps its number. Whose the blocks are is asked only if one stays idle."""
    if not any(each.opcode != "phi" and each.labels[1:] for each, _ in skimmed.forms):
        return "", []
    parts: list[str] = []
    places: list[Place] = []
    at = 0
    for function in skimmed.definitions:
        parts.append(skimmed.text[at : function.start])
        at = function.end
        for label, text in skimmed.blocks(function):
            first = phis.end() if " = phi " in text and (phis := _PHIS.match(text)) else 0
            last = text.rfind("\n")
            returns = text.startswith("  ret ", last + 1) and not text.startswith("void", last + 7)
            if (last > first or returns) and not text.startswith("  unreachable", last + 1):
                text = f"{text[:first]} {_mark(len(places))}{text[first:]}"
                places.append((function.name, label))
            parts.append(f"\n{label}:{text}" if label else text)
    return "".join([*parts, skimmed.text[at:]]), places


def _rewritten(module: Module) -> tuple[str, list[Place]]:
    code = parse(module.text)
    numbers = {place: number for number, place in enumerate(_users_blocks(code, module))}
    if not numbers:
        return "", []
    functions = reachable_functions(code, (each.symbol for each in module.launches))
    marked = code.adding(*(_marking(each, numbers) for each in functions))
    return write(marked, keep_lines=True), [*numbers]


def _users_blocks(code: model.Module, module: Module) -> dict[Place, tuple[Block, set[int]]]:
    """Those that do work, with their lines of the user's file. None, if it has no branch."""
    functions = reachable_functions(code, (each.symbol for each in module.launches))
    branches = ((f, each) for f in functions for each in f.instructions if each.opcode != "phi")
    if not any(each.labels[1:] and user_line(code, f, each) for f, each in branches):
        return {}
    return {
        (function.name, block.label): (block, lines)
        for function in functions
        for block in in_order(function)
        if _does_work(block)
        and (lines := {user_line(code, function, each) for each in block.instructions} - {0})
    }


def _does_work(block: Block) -> bool:
    *body, last = block.instructions
    returns = last.opcode == "ret" and bool(last.operands)
    return last.opcode != "unreachable" and (returns or any(e.opcode != "phi" for e in body))


def _digest(block: Block) -> int:
    numbers = (n for each in block.instructions for o in each.operands for n in o.numbers)
    return hash((*((each.opcode, each.predicate) for each in block.instructions), *numbers))


def _marking(function: Function, numbers: dict[Place, int]) -> Function:
    def marked(block: Block) -> Block:
        *body, last = map(impure_call, block.instructions)
        if (number := numbers.get((function.name, block.label))) is not None:
            # Nothing may come between a `musttail` call and its return.
            at = sum(each.opcode in ("phi", "landingpad") for each in body)
            body.insert(at, verbatim(_mark(number)))
        return replace(block, instructions=(*body, last))

    blocks = tuple(map(marked, function.blocks))
    return replace(function, blocks=blocks, attributes=impure(function.attributes))


def impure(attributes: Attributes) -> Attributes:
    return Attributes(each for each in attributes if each.name not in _PURITY)


def impure_call(instruction: Instruction) -> Instruction:
    if not (instruction.target and instruction.attributes):
        return instruction
    return replace(instruction, attributes=impure(instruction.attributes))


def _collector(count: int) -> str:
    """Moves the marks to a buffer, so that the next run of the compiled code starts with none."""
    return f"""{MARKS} = internal global [{count} x i8] zeroinitializer
define internal void @coverage.collect(ptr %marks) {{
entry:
  br label %test
test:
  %n = phi i64 [ 0, %entry ], [ %next, %on ]
  %own = getelementptr i8, ptr {MARKS}, i64 %n
  %mark = load i8, ptr %own
  %ran = icmp ne i8 %mark, 0
  br i1 %ran, label %move, label %on
move:
  %given = getelementptr i8, ptr %marks, i64 %n
  store i8 1, ptr %given
  store i8 0, ptr %own
  br label %on
on:
  %next = add i64 %n, 1
  %more = icmp ult i64 %next, {count}
  br i1 %more, label %test, label %done
done:
  ret void
}}"""


def _launcher(outer: Launch, inner: Launch) -> str:
    pointers = [f"ptr %buffer{n}" for n in range(len(inner.buffers))]
    box = [f"i64 %bound{n}" for n in range(2 * len(inner.shape))]
    return f"""define void @{outer.symbol}({", ".join([*pointers, "ptr %marks", *box])}) {{
  call void {Global(inner.symbol)}({", ".join([*pointers, *box])})
  call void @coverage.collect(ptr %marks)
  ret void
}}
"""
