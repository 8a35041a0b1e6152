"""The custom forms of StableHLO, MHLO and CHLO, restated as what generic form would say.

After `complete`, an op has its operands in the specification's order and its attributes under the
specification's names, with each struct's fields among them, whichever way it was written.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from kerneldbg.mlir.attributes import Aliases, Attribute, FunctionType, Opaque, attribute
from kerneldbg.mlir.operation import MALFORMED, Block, Operation, walk
from kerneldbg.mlir.tokens import parameters, prefixed, spell, split
from kerneldbg.mlir.types import Type

DIALECTS = ("stablehlo.", "mhlo.", "chlo.")
_STRUCTS = ("dimension_numbers", "dot_dimension_numbers", "scatter_dimension_numbers")
_RENAMED = {
    "broadcast": {"sizes": "broadcast_sizes"},
    "broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "dynamic_broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "concatenate": {"dim": "dimension"},
    "get_dimension_size": {"dim": "dimension"},
    "iota": {"dim": "iota_dimension"},
    "dynamic_iota": {"dim": "iota_dimension"},
    "reverse": {"dims": "dimensions"},
    "transpose": {"dims": "permutation"},
    "dynamic_slice": {"sizes": "slice_sizes"},
    "pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "convolution": {
        "stride": "window_strides",
        "pad": "padding",
        "lhs_dilate": "lhs_dilation",
        "rhs_dilate": "rhs_dilation",
        "reverse": "window_reversal",
    },
}
_RENAMED["dynamic_conv"] = _RENAMED["convolution"]
# The letters for the two dimensions of each operand that are not spatial.
_LAYOUTS = {
    "input": {"b": "batch", "f": "feature"},
    "kernel": {"i": "input_feature", "o": "output_feature"},
    "output": {"b": "batch", "f": "feature"},
}


def is_hlo(operations: Iterable[Operation]) -> bool:
    return any(each.name.startswith(DIALECTS) for each in walk(operations))


def without_helpers(functions: Sequence[Operation]) -> list[Operation]:
    """An exporter makes many private functions, and comparators for its custom calls."""
    calls = [each for each in walk(functions) if each.callee]
    private = {each.symbol for each in functions if each.is_private}
    helpers = {c.callee for c in calls if c.callee in private or c.name.endswith("custom_call")}
    return [each for each in functions if each.symbol not in helpers]


def complete(op: Operation, aliases: Aliases) -> None:
    name = op.name.partition(".")[2]
    # What is malformed stays missing, which the op's reader reports at its line.
    with contextlib.suppress(*MALFORMED):
        if not op.generic:
            renamed = _RENAMED.get(name, {})
            op.attributes = {renamed.get(key, key): each for key, each in op.attributes.items()}
            tail = split(split(op.pieces, ":")[-1], "reducer")[0] if ":" in op.pieces else []
            if isinstance(signature := attribute(tail, aliases), FunctionType):
                op.operand_types, op.result_types = signature.inputs, signature.results
            _FORMS.get(name, lambda _: None)(op)
        for key in op.attributes.keys() & _STRUCTS:
            op.attributes |= _fields(str(op.attributes[key]).partition("<")[2].removesuffix(">"))
        if name == "composite":
            op.attributes["callee"] = op.attributes["decomposition"]
        elif name == "custom_call":
            for key in ("mhlo.attributes", "mhlo.backend_config", "backend_config"):
                op.attributes |= (
                    nested if isinstance(nested := op.attributes.get(key), dict) else {}
                )
            op.attributes["callee"] = op.attributes["called_computations"][0]


def _fields(struct: str) -> Iterator[tuple[str, Attribute]]:
    if struct.lstrip().startswith("["):
        yield from _layouts(struct)
        return
    for field in parameters(struct.strip().removeprefix("raw")):
        key, _, value = (each.strip() for each in field.partition("="))
        yield key, list(map(int, parameters(value[1:-1]))) if value[0] == "[" else int(value)


def _layouts(text: str) -> Iterator[tuple[str, Attribute]]:
    """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`"""
    for (operand, letters), listed in zip(_LAYOUTS.items(), text.split("[")[1:], strict=True):
        words = parameters(listed.partition("]")[0])
        for letter, role in letters.items():
            yield f"{operand}_{role}_dimension", words.index(letter)
        yield f"{operand}_spatial_dimensions", [words.index(str(n)) for n in range(len(words) - 2)]


def _convolution(op: Operation) -> None:
    at = op.pieces.index("dim_numbers") + 2
    op.attributes |= _fields(spell(op.pieces[at : at + 5]))


def _dot_general(op: Operation) -> None:
    for kind in ("batching", "contracting"):
        if (word := f"{kind}_dims") in op.pieces:
            at = op.pieces.index(word)
            op.attributes[f"lhs_{kind}_dimensions"] = attribute([op.pieces[at + 2]], {})
            op.attributes[f"rhs_{kind}_dimensions"] = attribute([op.pieces[at + 4]], {})


def _slice(op: Operation) -> None:
    """`[start:limit:stride, start:limit]`"""
    ranges = [[*(int(spell(n)) for n in split(each, ":")), 1] for each in op.groups("[")[0].items]
    for at, key in enumerate(("start_indices", "limit_indices", "strides")):
        op.attributes[key] = [each[at] for each in ranges]


def _compare(op: Operation) -> None:
    direction, _left, _right, *kind = split(split(op.pieces, ":")[0])
    op.attributes["comparison_direction"] = Opaque(str(direction[0]))
    if kind:
        op.attributes["compare_type"] = Opaque(str(kind[0][0]))


def _reduce_precision(op: Operation) -> None:
    exponent, mantissa = map(int, str(op.attributes["format"])[1:].split("m"))
    op.attributes |= {"exponent_bits": exponent, "mantissa_bits": mantissa}


def _reduce(op: Operation) -> None:
    """`(%x init: %zero), ... applies OP across dimensions = [...] : types [reducer (%a, %b)...]`"""
    op.operands = op.operands[::2] + op.operands[1::2]
    if op.body and not op.body.label:
        pairs = list(op.body.arguments.items())
        op.body.arguments = dict(pairs[::2] + pairs[1::2])
    elif "applies" in op.pieces:
        name, scalar = str(op.pieces[op.pieces.index("applies") + 1]), op.operand_types[1]
        left, right, result = (f"{op.results[0]}/{each}" for each in ("left", "right", "result"))
        applied = _implied(op, name, [left, right], scalar)
        applied.results, applied.result_types = [result], [scalar]
        end = _implied(op, f"{op.name.partition('.')[0]}.return", [result], scalar)
        op.regions = [[Block("", {left: scalar, right: scalar}, [applied, end])]]


def _implied(op: Operation, name: str, operands: list[str], each: Type) -> Operation:
    types = [each] * len(operands)
    return Operation(name, [], op.line, op.line, True, operands=operands, operand_types=types)


def _while(op: Operation) -> None:
    """`(%carried = %first, ...) : types cond {...} do {...}`, where both regions share names."""
    carried = op.groups("(")[0].items
    op.operands = prefixed(each[2] for each in carried)
    op.operand_types = op.result_types = op.types
    for region in op.regions:
        region[0].arguments = dict(zip((str(each[0]) for each in carried), op.types, strict=True))


def _get_tuple_element(op: Operation) -> None:
    op.attributes["index"] = int(spell(op.groups("[")[0].pieces))


def _top_k(op: Operation) -> None:
    op.attributes["k"] = int(str(op.groups("(")[0].items[1][2]))


def _custom_call(op: Operation) -> None:
    op.attributes["call_target_name"] = op.callee
    del op.attributes["callee"]


_FORMS: dict[str, Callable[[Operation], None]] = {
    "compare": _compare,
    "convolution": _convolution,
    "custom_call": _custom_call,
    "dot_general": _dot_general,
    "dynamic_conv": _convolution,
    "get_tuple_element": _get_tuple_element,
    "reduce": _reduce,
    "reduce_precision": _reduce_precision,
    "slice": _slice,
    "top_k": _top_k,
    "topk": _top_k,
    "while": _while,
}
