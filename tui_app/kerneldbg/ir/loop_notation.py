"""Prints the loop level, in the manner of `.kd`."""

from collections.abc import Iterator

from kerneldbg.ir import notation
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.loops import (
    Assign,
    Block,
    Copy,
    Define,
    For,
    If,
    Invoke,
    Kernel,
    Nest,
    Run,
    Statement,
    Store,
    While,
    task_bounds,
)
from kerneldbg.ir.nodes import Const, origins
from kerneldbg.ir.notation import element, spell


def kernel_listing(kernel: Kernel) -> Listing:
    return Listing("kd", [line for line, _ in kernel_lines(kernel)])


def kernel_lines(kernel: Kernel) -> Iterator[tuple[Line, Statement | None]]:
    """Each line, with the statement that starts on it."""
    for buffer in kernel.buffers:
        shape = ", ".join(map(str, buffer.shape)) or "()"
        source = [each.origin for each in kernel.program.tensors if each.name == buffer.name]
        declaration = f"{buffer.name}: {buffer.type}[{shape}]  # {buffer.role}"
        yield Line(declaration, frozenset(source)), None
    for nest in kernel.nests:
        box = ", ".join(":".join(end.name for end in task_bounds(axis)) for axis in nest.axes)
        yield Line(""), None
        yield Line(f"{_mode(nest)} {nest.tensor}[{box or '()'}]:", frozenset({nest.origin})), None
        yield from _block(nest.body, "  ")


def _mode(nest: Nest) -> str:
    if nest.threads is None:
        return "serial"
    return f"parallel({nest.threads})" if nest.threads else "parallel"


def _block(block: Block, indent: str) -> Iterator[tuple[Line, Statement | None]]:
    for statement in block:
        if isinstance(statement, Define):
            yield from ((line, statement) for line in notation.statement(statement.tensor, indent))
            continue
        sources = origins(*statement.values) | {statement.origin}
        yield Line(indent + _head(statement), sources, statement.note), statement
        for number, inner in enumerate(statement.blocks):
            if number and inner:
                yield Line(f"{indent}else:", sources), None
            yield from _block(inner, f"{indent}  ")


def _head(statement: Statement) -> str:
    match statement:
        case For(start=start, stop=stop, step=step):
            bounds = [spell(start, bare=True), spell(stop, bare=True)]
            if step != 1:
                bounds.append(str(step))
            elif isinstance(start, Const) and start.value == 0:
                del bounds[0]
            role = f"  # {statement.role}" if statement.role else ""
            return f"for {statement.name} in range({', '.join(bounds)}):{role}"
        case While():
            return f"while {spell(statement.condition)}:"
        case Run():
            return f"run({statement.nest})"
        case Invoke():
            return f"compiled({', '.join(statement.buffers)})"
        case Copy():
            return f"{statement.target}[...] = {statement.source}"
        case If():
            return f"if {spell(statement.condition)}:"
        case Assign(target=target, value=value):
            lanes = f": {target.type}x{target.lanes}" if target.lanes > value.lanes else ""
            return f"{target.name}{lanes} = {spell(value, bare=bool(lanes))}"
    assert isinstance(statement, Store)
    mask = f"if {spell(statement.target.mask)}: " if statement.target.mask else ""
    return f"{mask}{element(statement.target)} = {spell(statement.value, bare=True)}"
