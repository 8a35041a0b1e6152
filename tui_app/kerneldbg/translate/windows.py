"""The offsets, sizes, tiles and other numbers that an op names, in custom or generic form."""

from collections.abc import Iterator, Sequence

from kerneldbg.mlir.constants import Dense
from kerneldbg.mlir.operation import DYNAMIC, Operation
from kerneldbg.mlir.tokens import Group

# Numbers, and the names of values.
Mixed = list[int | str]


def integers(operation: Operation, name: str, default: Sequence[int] = ()) -> list[int]:
    value = operation.attributes.get(name, default)
    if isinstance(value, Dense):
        values = value.values()
        value = values * (value.type.shape[0] or 1) if len(values) == 1 else values
    return [int(each) for each in value]


def numbers(op: Operation, name: str) -> list[int]:
    """An attribute that the custom form writes as a bare list."""
    return integers(op, name) if op.generic else op.listed(name)


def has_padding_value(pack: Operation) -> bool:
    """In generic form it is the third group of operands."""
    return bool(pack.clause("padding_value")) or integers(pack, "operandSegmentSizes")[2:3] == [1]


def written(group: Group | None) -> Mixed:
    """`[%i, 4]`"""
    words = [str(item[0]) for item in group.items] if group else []
    return [word if word[0] == "%" else int(word) for word in words]


def filled(numbers: Sequence[int | None], names: Iterator[str]) -> Mixed:
    """`numbers`, with the next of `names` for each that is not known."""
    return [next(names) if each is None or each == DYNAMIC else each for each in numbers]


def slicing(op: Operation) -> list[Mixed]:
    """The offsets, sizes and strides of a subview or a slice."""
    if op.generic:
        return _generic(op, "offsets", "sizes", "strides")
    return [written(group) for group in op.groups("[")[:3]]


def padding(op: Operation) -> list[Mixed]:
    """The amounts before and after."""
    if op.generic:
        return _generic(op, "low", "high")
    return [written(op.clause("low")), written(op.clause("high"))]


def output_shape(op: Operation) -> Mixed:
    """Empty for a reshape that does not say."""
    return _generic(op, "output_shape")[0] if op.generic else written(op.clause("output_shape"))


def tiling(op: Operation, rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of a pack or an unpack: the plain axis under each outer axis, and under each tile."""
    return (*(integers(op, "outer_dims_perm") or range(rank)),), (*integers(op, "inner_dims_pos"),)


def _generic(op: Operation, *keys: str) -> list[Mixed]:
    """The values that these lists lack are the last operands."""
    lists = [integers(op, f"static_{key}") for key in keys]
    count = sum(each.count(DYNAMIC) for each in lists)
    names = iter(op.operands[len(op.operands) - count :])
    return [filled(each, names) for each in lists]
