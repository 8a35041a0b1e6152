"""A model as text, with a line for each input, weight and node.

    %y = Gemm(%x, %"fc 1") transB=1 : f32[2, 16]

Nodes come in the order in which the outputs need them, and not in the file's. Tools sort a model
afresh when they save it, and two forms of one model would then not line up.
"""

import contextlib
import dataclasses
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, TypeProto, ValueInfoProto

from kerneldbg.errors import InputError
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.native.shared import Array
from kerneldbg.translate.onnx.tensors import PLAIN_NAMES, Weights

# A longer array is shown by its first elements and a checksum.
MOST_INTEGERS, MOST_FLOATS, FIRST_ELEMENTS = 8, 3, 2
_STANDARD = ("", "ai.onnx")
_BARE = re.compile(r"(?:[-\w$.]|/(?!/))+")


@dataclasses.dataclass(frozen=True)
class _Row:
    depth: int
    text: str
    # The values that it defines, with the types that the file declares for them.
    results: Sequence[tuple[str, str]] = ()
    attributes: Callable[[], str] = str
    ending: str = ""


class ModelText:
    """`weights` reads those that are in other files."""

    def __init__(self, model: onnx.ModelProto, weights: Weights | None = None) -> None:
        self._weights = weights
        self._rows: list[_Row] = []
        # A message keeps its identity only for as long as it is held.
        self._lines: dict[int, tuple[int, object]] = {}
        versions = (each.version for each in model.opset_import if each.domain in _STANDARD)
        self._opset = next(versions, 0)
        self._say(0, f"graph {_word(model.graph.name)} {{  // opset {self._opset}")
        self._graph(model.graph, 1)
        self._say(0, "}")
        for each in model.functions:
            self._say(0, f"function {_op(each.domain, each.name)}({_names(each.input)}) {{")
            self._body(each.node, [], each.output, each.value_info, 1)
            self._say(0, "}")

    def line(self, part: object) -> int:
        """Of a node, an input or a weight, counted from 1. It is 0 if the model lacks it."""
        return self._lines.get(id(part), (0,))[0]

    def listing(self, graph: Graph | None = None) -> Listing:
        """`graph` knows the shapes that the file leaves out."""
        found = defaultdict(set)
        for line, name, known in _types(graph) if graph else ():
            found[line, name].add(known)
        lines = []
        for number, row in enumerate(self._rows, 1):
            types = [
                " or ".join(sorted(found[number, name])) or own or "?" for name, own in row.results
            ]
            typed = f" : {', '.join(types)}" if set(types) - {"?"} else ""
            attributes = row.attributes()
            text = f"{'  ' * row.depth}{row.text} {attributes}".rstrip()
            lines.append(Line(f"{text}{typed}{row.ending}", attributes=attributes))
        return Listing("onnx", lines)

    def _weight(self, tensor: Any) -> str:
        if self._weights and getattr(tensor, "data_location", None) == TensorProto.EXTERNAL:
            with contextlib.suppress(InputError):
                return _summary(self._weights(tensor))
        return _literal(tensor)

    def _say(self, depth: int, text: str) -> None:
        self._rows.append(_Row(depth, text))

    def _define(self, part: object, row: _Row) -> None:
        self._rows.append(row)
        self._lines[id(part)] = len(self._rows), part

    def _graph(self, graph: GraphProto, depth: int) -> None:
        weights = [*graph.initializer, *graph.sparse_initializer]
        defaulted = {_results(each)[0] for each in weights}
        for each in graph.input:
            if each.name not in defaulted:
                text = f"{_name(each.name)} = input"
                self._define(each, _Row(depth, text, [(each.name, _declared(each.type))]))
        outputs = [each.name for each in graph.output]
        self._body(graph.node, weights, outputs, [*graph.value_info, *graph.output], depth)

    def _body(
        self,
        nodes: Iterable[NodeProto],
        weights: Sequence[Any],
        outputs: Sequence[str],
        declarations: Iterable[ValueInfoProto],
        depth: int,
    ) -> None:
        declared = {each.name: _declared(each.type) for each in declarations}
        for part in _as_needed([*weights, *nodes], outputs):
            if not isinstance(part, NodeProto):
                [name] = _results(part)
                own = _shaped(getattr(part, "values", part).data_type, part.dims)
                text = f"{_name(name)} = weight"
                self._define(part, _Row(depth, text, [(name, own)], partial(self._weight, part)))
                continue
            results = [(name, declared.get(name, "")) for name in part.output if name]
            regions = [*_subgraphs(part)]
            opening = f" {_word(regions[0][0])} {{" if regions else ""
            attributes = partial(_attributes, part, self._opset)
            self._define(part, _Row(depth, _call(part), results, attributes, opening))
            for number, (role, region) in enumerate(regions):
                if number:
                    self._say(depth, f"}} {_word(role)} {{")
                self._graph(region, depth + 1)
            if regions:
                self._say(depth, "}")
        self._say(depth, f"return {_names(outputs)}")


def _as_needed(parts: Sequence[Any], outputs: Sequence[str]) -> Iterator[Any]:
    """Each after its operands, with constants next to their first use. Unused ones come last."""
    makers = {name: n for n, part in enumerate(parts) for name in _results(part) if name}
    operands = [[makers[e] for e in _operands(part) if e in makers] for part in parts]
    roots = [*(makers[name] for name in outputs if name in makers), *range(len(parts))]
    stack, seen = [(n, False) for n in reversed(roots)], set()
    while stack:
        number, is_ready = stack.pop()
        if is_ready:
            yield parts[number]
        elif number not in seen:
            seen.add(number)
            ordered = sorted(operands[number], key=lambda n: not operands[n])
            stack += [(number, True), *((n, False) for n in reversed(ordered))]


def _results(part: Any) -> Sequence[str]:
    return part.output if isinstance(part, NodeProto) else [getattr(part, "values", part).name]


def _operands(part: Any) -> Iterator[str]:
    if isinstance(part, NodeProto):
        yield from part.input
        for _, region in _subgraphs(part):
            yield from (name for node in region.node for name in _operands(node))
            yield from (each.name for each in region.output)


def _subgraphs(node: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    for each in node.attribute:
        yield from ((each.name, g) for g in ([each.g] if each.HasField("g") else each.graphs))


def _types(graph: Graph) -> Iterator[tuple[int, str, str]]:
    """The line, name and type of each value, within regions too."""
    placed = [*zip(graph.input_lines, graph.inputs, strict=False)]
    for node in graph.nodes:
        placed += [(node.line, each) for each in node.results]
        for region in node.regions:
            yield from _types(region)
    yield from ((line, e.spelling or e.name, str(e.tensor_type)) for line, e in placed)


def _call(node: NodeProto) -> str:
    op = _op(node.domain, node.op_type)
    return f"{_names(filter(None, node.output))} = {op}({_names(node.input)})"


def _attributes(node: NodeProto, opset: int) -> str:
    """An attribute at its default is left out, since only some tools write those."""
    plain = {(e.name, _attribute(e)) for e in node.attribute if not (e.HasField("g") or e.graphs)}
    plain -= _defaults(node.op_type, opset) if node.domain in _STANDARD else set()
    return " ".join(sorted(f"{_word(name)}={value}" for name, value in plain))


@cache
def _defaults(op: str, opset: int) -> set[tuple[str, str]]:
    try:
        attributes = onnx.defs.get_schema(op, opset).attributes
    except (onnx.defs.SchemaError, TypeError):
        return set()
    return {(name, _attribute(each.default_value)) for name, each in attributes.items()}


def _attribute(attribute: AttributeProto) -> str:
    if attribute.ref_attr_name:
        return f"@{_word(attribute.ref_attr_name)}"
    with contextlib.suppress(ValueError):
        return _literal(onnx.helper.get_attribute_value(attribute))
    return "?"


def _literal(value: object) -> str:
    match value:
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case bytes():
            return _quoted(value)
        case float():
            return str(np.float32(value))
        case int():
            return str(value)
        case TensorProto():
            return _elements(value)
        case onnx.SparseTensorProto():
            return f"sparse {_elements(value.values)} at {_elements(value.indices)}"
        case TypeProto():
            return _declared(value)
    return "?"


def _elements(tensor: TensorProto) -> str:
    if tensor.data_location == TensorProto.EXTERNAL:
        places = (each.value for each in tensor.external_data if each.key == "location")
        return f"in {_quoted(next(places, ''))}"
    if tensor.data_type == TensorProto.STRING:
        return _literal([*tensor.string_data])
    try:
        return _summary(onnx.numpy_helper.to_array(tensor))
    except (ValueError, TypeError, KeyError, OverflowError, MemoryError):
        return "?"


def _summary(array: Array) -> str:
    if array.size <= (MOST_INTEGERS if array.dtype.kind in "iu" else MOST_FLOATS):
        text = ", ".join(map(str, array.flat))
        return f"[{text}]" if array.ndim else text
    first = ", ".join(f"{each:.3g}" for each in array.flat[:FIRST_ELEMENTS].tolist())
    return f"[{first}, …] #{zlib.crc32(array.reshape(-1).view(np.uint8).data):08x}"


def _declared(declared: TypeProto) -> str:
    if not declared.HasField("tensor_type"):
        return (declared.WhichOneof("value") or "").removesuffix("_type")
    tensor = declared.tensor_type
    sizes = [
        each.dim_value if each.HasField("dim_value") else each.dim_param and _word(each.dim_param)
        for each in tensor.shape.dim
    ]
    shape = ["?" if each == "" else each for each in sizes] if tensor.HasField("shape") else ["…"]
    return _shaped(tensor.elem_type, shape)


def _shaped(element: int, shape: Iterable[object]) -> str:
    name = TensorProto.DataType.Name(element) if element in TensorProto.DataType.values() else "?"
    return f"{PLAIN_NAMES.get(name, name.lower())}[{', '.join(map(str, shape))}]"


def _op(domain: str, name: str) -> str:
    return f"{_word(domain)}.{_word(name)}" if domain not in _STANDARD else _word(name)


def _names(names: Iterable[str]) -> str:
    return ", ".join(_name(each) if each else "none" for each in names)


def _name(name: str) -> str:
    return f"%{_word(name)}"


def _word(text: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return text if isinstance(text, str) and _BARE.fullmatch(text) else _quoted(text)


def _quoted(text: str | bytes) -> str:
    """With Python's escapes for all that could end the string or the line, or drive a terminal."""
    decoded = text if isinstance(text, str) else text.decode(errors="surrogateescape")
    return '"' + "".join(r"\x22" if c == '"' else repr(c)[1:-1] for c in decoded) + '"'
