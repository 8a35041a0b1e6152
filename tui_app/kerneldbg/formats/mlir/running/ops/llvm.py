"""The LLVM dialect's arithmetic, in a function that is only partly lowered."""

from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.running.machine import Machine, Results, translates, translations
from kerneldbg.formats.mlir.running.ops.arith import elementwise
from kerneldbg.formats.mlir.running.values import Shaped, Value
from kerneldbg.formats.mlir.scalars import format_of
from kerneldbg.ir.nodes import Const, cast
from kerneldbg.ir.numbers import I32, I64, INDEX

_PAIRS = (
    "add:addi sub:subi mul:muli sdiv:divsi udiv:divui srem:remsi urem:remui and:andi or:ori "
    "xor:xori shl:shli lshr:shrui ashr:shrsi fadd:addf fsub:subf fmul:mulf fdiv:divf frem:remf "
    "fneg:negf icmp:cmpi fcmp:cmpf select:select zext:extui sext:extsi trunc:trunci fpext:extf "
    "fptrunc:truncf sitofp:sitofp uitofp:uitofp fptosi:fptosi fptoui:fptoui mlir.constant:constant "
    "intr.smin:minsi intr.smax:maxsi intr.umin:minui intr.umax:maxui intr.minimum:minimumf "
    "intr.maximum:maximumf intr.minnum:minnumf intr.maxnum:maxnumf"
)
_MATH = "exp exp2 log log2 sqrt sin cos floor ceil round roundeven trunc copysign fma"
_SAME_AS = {
    **{f"llvm.{pair.split(':')[0]}": f"arith.{pair.split(':')[1]}" for pair in _PAIRS.split()},
    **{f"llvm.intr.{name}": f"math.{name}" for name in _MATH.split()},
    "llvm.intr.fabs": "math.absf",
    "llvm.intr.pow": "math.powf",
}


@translates(*_SAME_AS)
def _arithmetic(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    name = _SAME_AS[operation.name]
    return translations()[name](machine, replace(operation, name=name), args)


@translates("builtin.unrealized_conversion_cast")
def _cast(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    target = operation.result_types[0]
    same_kind = isinstance(args[0], Shaped) == (target.kind == "vector")
    if len(args) != 1 or not same_kind or {args[0].type, target.format} != {INDEX, I64}:
        raise NotRunnableError("we follow such a cast only between index and i64")
    return elementwise(machine, args, lambda each: cast(each, format_of(target)))


@translates("llvm.mlir.addressof", "llvm.getelementptr")
def _text(_: Machine, __: Operation, ___: list[Value]) -> Results:
    """Here an address can only reach a print routine, and we compare no text."""
    return Const(I32, 0)
