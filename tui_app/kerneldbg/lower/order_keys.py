from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import unflatten
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Node, bits_of, cast, op, select, transform
from kerneldbg.ir.numbers import Format, integer
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.lower.base import ExpressionPass


@dataclass(frozen=True)
class OrderKeys(ExpressionPass):
    """Gives each sort unsigned keys that are in the order of its values.

    V = sort(X)   ->   X_keys[i] = bitcast(u32, X[i]) ^ 0x80000000;  V = sort(X, keys=X_keys)
    """

    name = "order-keys"

    def apply(self, program: Program) -> Program:
        names = Names(program.names)
        tensors: list[Tensor] = []
        made: dict[str, Tensor] = {}

        def define(wanted: str, like: Tensor, body: Node) -> Tensor:
            """Sorts of one tensor share what is made for them."""
            if wanted not in made:
                body = transform(body, lambda node: replace(node, origin=like.origin))
                made[wanted] = Compute(
                    names.fresh(wanted), body.type, like.axes, body, origin=like.origin
                )
                tensors.append(made[wanted])
            return made[wanted]

        for tensor in program.tensors:
            if isinstance(tensor, Sort) and not _is_keyed(tensor, program):
                operands = [program[name] for name in tensor.operands]
                if tensor.axis is None:
                    flat = [each[unflatten(tensor.axes[0].var, each.shape)] for each in operands]
                    operands = [define(f"{read.tensor}_flat", tensor, read) for read in flat]
                source, keys = operands[0], operands[-1]
                if not _is_key(keys.type):
                    keys = define(f"{keys.name}_keys", tensor, _key(keys[tensor.element.indexes]))
                tensor = replace(tensor, source=source.name, keys=keys.name, axis=tensor.axis or 0)
            tensors.append(tensor)
        return replace(program, tensors=tuple(tensors))


def _is_keyed(sort: Sort, program: Program) -> bool:
    return sort.axis is not None and bool(sort.keys) and _is_key(program[sort.keys].type)


def _is_key(element: Format) -> bool:
    return element.kind == "unsigned" and not element.is_sub_byte


def _key(value: Node) -> Node:
    """Both zeros get one key, and every NaN the largest."""
    element = value.type
    unsigned = integer(max(element.bits, 8), signed=False)
    if element.kind in ("bool", "unsigned"):
        return cast(value, unsigned)
    bits = cast(bits_of(value), unsigned)
    if not element.is_signed:
        return bits
    middle = element.sign_mask
    if not element.is_float:
        return bits ^ middle
    magnitude = bits & (middle - 1)
    zero = middle - 1
    ordered = select(op("lt", bits, middle), magnitude + zero, op("sub", zero, magnitude))
    if not element.has_nan:
        return ordered
    if element.specials == "fnuz":
        is_nan = op("eq", bits, element.nan_code)
    elif element.has_infinity:
        is_nan = op("gt", magnitude, element.top_exponent_code)
    else:
        is_nan = op("gt", magnitude, element.largest_code)
    return select(is_nan, unsigned.largest, ordered)
