"""Cuts an ONNX model. Its nodes are copied as they are, but for the sizes that they state."""

from collections.abc import Collection, Iterator

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TensorShapeProto, helper

from kerneldbg.errors import KerneldbgError
from kerneldbg.formats.cutting.cut import Cut, UnwritableError
from kerneldbg.formats.onnx.model import messages
from kerneldbg.ir.graph import TensorType, Value
from kerneldbg.ir.numbers import I64
from kerneldbg.native.shared import Array
from kerneldbg.ops.folding import Known, fold
from kerneldbg.trace.stage import Stage
from kerneldbg.translate.onnx import graph_of
from kerneldbg.translate.onnx.node import domain_of
from kerneldbg.translate.onnx.order import ordered, uses
from kerneldbg.translate.onnx.tensors import tensor_of, type_proto

# The inputs that state sizes, by their positions, and the attributes that do.
SIZE_INPUTS = {
    "CenterCropPad": (1,), "ConstantOfShape": (0,), "Expand": (1,), "OneHot": (1,), "Range": (1,),
    "Reshape": (1,), "Resize": (3,), "Slice": (1, 2), "Split": (1,),
}  # fmt: skip
SIZE_ATTRIBUTES = {
    "ends", "group", "hidden_size", "kv_num_heads", "num_heads", "output_shape", "q_num_heads",
    "qkv_hidden_sizes", "shape", "split", "starts", "K", "N",
}  # fmt: skip
# A list of integers up to this length is a shape or the like, and not data.
LONGEST_LIST = 10
NOTES = {"doc_string", "metadata_props", "value_info"}
# From this version of the format, a weight need not be an input too.
LEAST_VERSION = 4


class OnnxWriter:
    suffix = ".onnx"

    def __init__(self, stage: Stage) -> None:
        if not (stage.graph and stage.skeleton):
            raise UnwritableError("an ONNX model can be cut only if it can run")
        self._graph, self._known = stage.graph, Known()
        self._model = ModelProto.FromString(stage.skeleton)
        self._producers = {name: node for node in self._model.graph.node for name in node.output}
        own = {*self._producers, *(each.name for each in self._model.graph.initializer)}
        self._values = {
            spelling: value
            for name, spelling in stage.graph.spellings.items()
            if (value := stage.graph.values[name]) in stage.graph.inputs or spelling in own
        }

    @property
    def boundaries(self) -> Collection[str]:
        return {each.name for each in self._values.values()}

    def write(self, cut: Cut) -> bytes:
        spellings = self._graph.spellings
        starts = {spellings[name]: port.name for port in cut.inputs for name in port.values}
        ends = {spellings[port.values[0]]: port.name for port in cut.outputs}
        nodes, constants = self._needed(ends, starts)
        graph = GraphProto(name="reduced", node=nodes)
        graph.initializer.extend(self._initializers(nodes, constants, cut))
        _resize(graph, cut)
        _rename(graph, starts, ends)
        for port in cut.inputs:
            stated = TensorType(port.type.type, cut.shape(port.type.shape))
            graph.input.add(name=port.name, type=type_proto(stated))
        for port in cut.outputs:
            graph.output.add(name=port.name)
        model = self._holding(graph)
        try:
            results = graph_of(model).outputs
        except KerneldbgError as error:
            raise UnwritableError(str(error)) from None
        for output, result in zip(model.graph.output, results, strict=True):
            output.type.CopyFrom(type_proto(result))
        return bytes(model.SerializeToString())

    def _array(self, value: Value) -> Array | None:
        return fold(value, lambda each: self._graph.producers.get(each.name), self._known)

    def _needed(
        self, ends: Collection[str], starts: Collection[str]
    ) -> tuple[list[NodeProto], dict[str, Array]]:
        """The shapes that a model computes become constants, unless they are what is wrong."""
        shows_shape = all(self._array(self._values[name]) is not None for name in ends)
        nodes: dict[str, NodeProto] = {}
        constants: dict[str, Array] = {}
        waiting, seen = [*ends], {"", *starts}
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            node, value = self._producers.get(name), self._values.get(name)
            is_stored = not node or node.op_type in ("Shape", "Size")
            may_fold = value and (is_stored or (_is_list(value) and not shows_shape))
            if value and may_fold and (array := self._array(value)) is not None:
                constants[name] = array
            elif node:
                nodes[next(filter(None, node.output))] = node
                waiting += uses(node)
            else:
                raise UnwritableError(f"it needs {name}, which is not among its inputs")
        needed = [node for name, node in self._producers.items() if name in nodes]
        for node in needed:
            for name in node.output:
                constants.pop(name, None)
        made = [name for node in needed for name in node.output]
        return ordered(needed, made, {*starts, *constants}), constants

    def _initializers(
        self, nodes: list[NodeProto], constants: dict[str, Array], cut: Cut
    ) -> Iterator[TensorProto]:
        stating = {
            name
            for outer in nodes
            for node in messages(outer)
            if isinstance(node, NodeProto)
            for position, name in enumerate(node.input)
            if position in SIZE_INPUTS.get(node.op_type, ())
        }
        for name, array in constants.items():
            value = self._values[name]
            if value.name in cut.constants:
                array = cut.constants[value.name]
            elif name in stating:
                array = np.array(cut.shape(array.ravel()), array.dtype).reshape(array.shape)
            elif not _is_list(value):
                array = cut.cropped(array)
            yield tensor_of(np.array(array), value.type, name)

    def _holding(self, graph: GraphProto) -> ModelProto:
        """With only the functions that it calls, and none of the exporter's notes and paths."""
        model = ModelProto(ir_version=max(self._model.ir_version, LEAST_VERSION), graph=graph)
        unused = {(f.domain, f.name, f.overload): f for f in self._model.functions}
        waiting, domains = [*messages(graph)], {""}
        while waiting:
            if isinstance(node := waiting.pop(), NodeProto):
                domains.add(domain_of(node.domain))
                if function := unused.pop((node.domain, node.op_type, node.overload), None):
                    model.functions.append(function)
                    waiting += messages(function)
        imports = self._model.opset_import
        model.opset_import.extend(each for each in imports if domain_of(each.domain) in domains)
        for part in [*messages(model)]:
            for field in NOTES & {*part.DESCRIPTOR.fields_by_name}:
                part.ClearField(field)
        return model


def _is_list(value: Value) -> bool:
    return value.type == I64 and value.rank <= 1 and value.size <= LONGEST_LIST


def _resize(graph: GraphProto, cut: Cut) -> None:
    """Its nodes' attributes, and the types that the bodies of its loops and branches declare."""
    for part in messages(graph):
        if isinstance(part, TensorShapeProto.Dimension) and part.dim_value in cut.sizes:
            part.dim_value = cut.sizes[part.dim_value]
        elif isinstance(part, NodeProto):
            # A pool's window is its own, whereas a convolution's is the shape of its weight.
            names = SIZE_ATTRIBUTES | ({"kernel_shape"} if "Conv" in part.op_type else set())
            for each in (each for each in part.attribute if each.name in names):
                each.ints[:] = cut.shape(each.ints)
                if each.HasField("i"):
                    [each.i] = cut.shape([each.i])


def _rename(graph: GraphProto, starts: dict[str, str], ends: dict[str, str]) -> None:
    """Gives the ports their names. Any other value that has one of those makes way."""
    made = {name for node in graph.node for name in node.output} - starts.keys()
    ports = {*starts.values(), *ends.values()}
    given = {name: f"{name}.inner" for name in ports} | {n: ends[n] for n in made & ends.keys()}
    read = given | starts
    given |= {name: f"{name}.unused" for name in starts}
    for part in messages(graph):
        if isinstance(part, NodeProto):
            part.input[:] = [read.get(name, name) for name in part.input]
            part.output[:] = [given.get(name, name) for name in part.output]
        elif isinstance(part, GraphProto):
            for each in (*part.input, *part.output, *part.initializer):
                each.name = read.get(each.name, each.name)
    for name in ends.keys() - made:
        graph.node.append(helper.make_node("Identity", [read.get(name, name)], [ends[name]]))
