"""Memory that is new each time its place in the code is reached, and lasts until the run ends."""

from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import BOOL
from kerneldbg.lower.llvm.builder import Value
from kerneldbg.translate.running.emitter import ALIGNMENT, Emitter


def from_heap(code: Emitter, size: Node) -> str:
    """The base of so many bytes. Each block starts with the address of the one before it."""
    builder, latest = code.builder, code.stack("ptr")
    with code.at_start():
        builder.do(f"store ptr null, {latest}")
    block = builder.call("ptr", "malloc", code.emit(size + ALIGNMENT), pure=False)
    builder.do(f"store {builder.make('ptr', f'load ptr, {latest}')}, {block}")
    builder.do(f"store {block}, {latest}")
    code.at_end.append(lambda: _release(code, latest))
    return code.base(builder.make("ptr", f"getelementptr i8, {block}, i64 {ALIGNMENT}"))


def _release(code: Emitter, latest: Value) -> None:
    builder = code.builder
    with code.repeat() as proceed:
        block = builder.make("ptr", f"load ptr, {latest}")
        proceed(code.named(builder.make("i1", f"icmp ne {block}, null"), BOOL))
        builder.do(f"store {builder.make('ptr', f'load ptr, {block}')}, {latest}")
        builder.call("void", "free", block)
