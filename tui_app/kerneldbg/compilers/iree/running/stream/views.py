"""What the host asks of a `!hal.buffer_view`, which we hold as its tensor."""

from kerneldbg.compilers.iree.running.resources import require, require_equal
from kerneldbg.compilers.iree.running.stream.spelling import Spelled, means
from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Const, index, op
from kerneldbg.ir.numbers import I32, Format
from kerneldbg.mlir.tokens import prefixed
from kerneldbg.mlir.types import parse_type
from kerneldbg.translate.running.machine import Machine, Results
from kerneldbg.translate.running.values import Shaped, scalar, shaped
from kerneldbg.translate.scalars import format_of


def _code(element: Format) -> Const:
    """Ours and not IREE's, since it is only compared. Integers differ by their width alone."""
    return Const(I32, element.bits | element.mantissa << 8 | element.bias << 16)


def _view(machine: Machine, spelled: Spelled) -> Shaped:
    return shaped(machine.value(spelled.op.operands[0]))


@means("hal.element_type")
def _element_type(_: Machine, spelled: Spelled) -> Results:
    return _code(format_of(parse_type(str(spelled.op.pieces[0])[1:-1])))


@means("hal.encoding_type")
def _encoding_type(_: Machine, spelled: Spelled) -> Results:
    if spelled.op.pieces[0] != "<dense_row_major>":
        raise NotRunnableError("its elements are not in row-major order")
    return Const(I32, 1)


@means("hal.buffer_view.assert")
def _assert(machine: Machine, spelled: Spelled) -> Results:
    view, sizes = _view(machine, spelled), spelled.numbers(spelled.op.clause("shape"))
    require_equal(machine, index(view.rank), index(len(sizes)), "the rank of its argument")
    for axis, (found, wanted) in enumerate(zip(view.sizes, sizes, strict=True)):
        require_equal(machine, found, wanted, f"the size of axis {axis}")
    for name in prefixed(clause.pieces) if (clause := spelled.op.clause("type")) else ():
        fits = op("eq", scalar(machine.value(name)), _code(view.type))
        require(machine, fits, f"it does not accept elements of {view.type}")
    return None


@means("hal.buffer_view.dim")
def _dimension(machine: Machine, spelled: Spelled) -> Results:
    return _view(machine, spelled).sizes[int(str(spelled.op.groups("[")[0].pieces[0]))]


@means("hal.buffer_view.rank")
def _rank(machine: Machine, spelled: Spelled) -> Results:
    return index(_view(machine, spelled).rank)
