"""A model of IREE's matmul microkernel, whose own code no dump shows.

It takes a buffer, an offset and an outer stride for the left operand, the right operand and the
result, then M, N, K, the tile's M0, N0, K0, and flags. Offsets and strides count elements.
"""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, Node, cast
from kerneldbg.ir.numbers import F32, FORMATS, I32, INDEX
from kerneldbg.ir.signature import meant
from kerneldbg.lower.llvm import builder as llvm
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.running.emitter import BYTE, Emitter
from kerneldbg.translate.running.values import Shaped, Value, scalar, shaped, static

NAME = "iree_uk_mmt4d"
FINDING = (
    f"Assumed: {NAME} computes the product that its arguments describe. The log does not show "
    "this microkernel, so a model of it runs, and a fault in the real one is not seen."
)
_TYPE_MASK, _ACCUMULATE, _ALLOW_GENERIC_TILE, _SKIP_ROUNDINGS = 0xFF, 0x100, 0x200, 0x400
# The types of the operands and of the result. Integers are signed.
_TYPES = {
    1: ("f32", "f32"),
    2: ("i8", "i32"),
    3: ("f16", "f32"),
    4: ("f16", "f16"),
    5: ("bf16", "f32"),
    6: ("bf16", "bf16"),
    7: ("i16", "i32"),
}
_PARAMETERS = [*["ptr", "i64", "i64"] * 3, *["i64"] * 3, *["i32"] * 4]
_UNKNOWN_CALL = f"{NAME} is called with other arguments than we model"


def on_views(code: Emitter, views: Sequence[Shaped], numbers: Sequence[Value]) -> None:
    """As `ukernel.generic` has it. Only the outer stride of each view reaches the microkernel."""
    flagged = (FORMATS[each] for each in _types(static(numbers[-1])))
    if any(meant(view.type, each) != each for view, each in zip(views, flagged, strict=True)):
        raise NotRunnableError(f"the flags of {NAME} do not fit the types of its operands")
    triples = [part for view in views for part in (view, view.offset, view.strides[0])]
    call(code, [*triples, *numbers])


def call(code: Emitter, args: Sequence[Value]) -> None:
    if len(args) != len(_PARAMETERS):
        raise NotRunnableError(_UNKNOWN_CALL)

    def number(value: Value) -> Node:
        return code.let(cast(scalar(value), INDEX))

    flags = static(args[-1])
    m, n, k, m0, n0, k0 = map(number, args[9:-1])
    shapes = (m, k, m0, k0), (n, k, n0, k0), (m, n, m0, n0)
    views = []
    for place, element, sizes in zip((0, 3, 6), _types(flags), shapes, strict=True):
        buffer, offset, stride = args[place : place + 3]
        view = Shaped.dense(FORMATS[element], shaped(buffer).base, sizes)
        strides = number(stride), *view.strides[1:]
        views.append(replace(view, offset=number(offset), strides=strides))
    left, right, result = views
    wide = F32 if result.type.is_float else result.type
    total = code.variable(wide if flags & _SKIP_ROUNDINGS else result.type)
    with code.loops(result.sizes) as (row, column, i, j):
        target = result[row, column, i, j]
        code.store(
            total, convert(target, total.type) if flags & _ACCUMULATE else Const(total.type, 0)
        )
        with code.loops([k, k0]) as (step, c):
            a, b = left[row, step, i, c], right[column, step, j, c]
            added = convert(total, wide) + convert(a, wide) * convert(b, wide)
            code.store(total, convert(added, total.type))
        code.store(target, convert(total, result.type))


def call_lowered(caller: llvm.FunctionBuilder, args: Sequence[llvm.Value]) -> None:
    """From the LLVM dialect, which also passes the processor's features."""
    if [each.type for each in args] != [*_PARAMETERS, "ptr"]:
        raise NotRunnableError(_UNKNOWN_CALL)
    *passed, flags, _ = args
    if not flags.name.isdecimal():
        raise NotRunnableError(f"the flags of {NAME} are not known before it runs")
    builder = llvm.FunctionBuilder(caller.module, f"{caller.name}_{caller.label(NAME)}")
    builder.origin = caller.origin
    code, parameters = Emitter(builder), [builder.fresh(each.type) for each in passed]
    values: list[Value] = [
        Shaped.dense(BYTE, code.base(each), ())
        if each.type == "ptr"
        else code.named(each, I32 if each.type == "i32" else INDEX)
        for each in parameters
    ]
    call(code, [*values, Const(I32, int(flags.name))])
    code.close(parameters)
    caller.do(f"call void @{builder.name}({', '.join(map(str, passed))})")


def _types(flags: int) -> list[str]:
    if flags & ~(_ACCUMULATE | _ALLOW_GENERIC_TILE | _SKIP_ROUNDINGS) not in _TYPES:
        raise NotRunnableError(f"we do not model {NAME} with the flags {flags:#x}")
    operand, result = _TYPES[flags & _TYPE_MASK]
    return [operand, operand, result]
