"""What runs after what, and where in the user's file it came from."""

from collections.abc import Iterable

from kerneldbg.llvm import model
from kerneldbg.llvm.model import Block, Function, Instruction
from kerneldbg.llvm.values import Global
from kerneldbg.translate.llvm.isolate import private


def user_line(code: model.Module, function: Function, instruction: Instruction) -> int:
    """0 for our own wrappers. A file's code keeps its lines, and what we translate has origins."""
    if function.name.startswith(private("")):
        return instruction.line
    return (code.location(instruction) or (0, 0))[0]


def reachable_functions(code: model.Module, roots: Iterable[str]) -> list[Function]:
    """The definitions that `roots` refer to, directly or through others, or through globals."""
    names = dict.fromkeys(roots)
    queue = [*names]
    for name in queue:
        if function := code.functions.get(name):
            operands = [
                each for instruction in function.instructions for each in instruction.walk()
            ]
        else:
            variable = code.globals.get(name)
            operands = [*variable.initialiser.walk()] if variable and variable.initialiser else []
        for operand in operands:
            if isinstance(operand.value, Global) and operand.value.name not in names:
                names[operand.value.name] = None
                queue.append(operand.value.name)
    found = (code.functions.get(name) for name in names)
    return [each for each in found if each and each.is_definition]


def successors(block: Block) -> tuple[str, ...]:
    return block.instructions[-1].labels


def in_order(function: Function) -> list[Block]:
    """The blocks that can run, in reverse postorder: each comes after those that dominate it."""
    unvisited = {block.label: block for block in function.blocks}
    entry = unvisited.pop(function.blocks[0].label)
    path, finished = [(entry, iter(successors(entry)))], []
    while path:
        label = next((each for each in path[-1][1] if each in unvisited), None)
        if label is None:
            finished.append(path.pop()[0])
        else:
            block = unvisited.pop(label)
            path.append((block, iter(successors(block))))
    return finished[::-1]


def has_loop(blocks: list[Block]) -> bool:
    """`blocks` are `in_order`."""
    position = {block.label: number for number, block in enumerate(blocks)}
    return any(position.get(to, n + 1) <= n for n, b in enumerate(blocks) for to in successors(b))
