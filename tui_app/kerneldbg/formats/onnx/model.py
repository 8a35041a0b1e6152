"""The bytes of a file as a model that is whole, and of a known opset."""

from collections.abc import Iterator

import networkx as nx
import onnx
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, NodeProto

from kerneldbg.errors import InputError
from kerneldbg.formats.source import Source
from kerneldbg.phrases import listed

_DAMAGED = "it is cut short or damaged, or is no ONNX model"


def load_model(source: Source) -> ModelProto:
    data = source.binary()
    try:
        model: ModelProto = ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise InputError(
            f"{source.name}: {_DAMAGED}: its {len(data):,} bytes do not parse"
        ) from None
    try:
        _admit(model)
    except InputError as error:
        raise error.at(source.name) from None
    return model


def messages(message: Message) -> Iterator[Message]:
    """It and all that it holds, however deep."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            held = getattr(message, field.name)
            if not isinstance(held, Message):
                yield from (inner for each in held for inner in messages(each))
            elif message.HasField(field.name):
                yield from messages(held)


def skeleton(model: ModelProto) -> bytes:
    """Its weights keep only their names, since the stage's graph holds their elements."""
    graph, bare = model.graph, ModelProto(ir_version=model.ir_version)
    bare.opset_import.extend(model.opset_import)
    bare.functions.extend(model.functions)
    bare.graph.node.extend(node for node in graph.node if node.op_type != "Constant")
    stored = (*graph.initializer, *(each.values for each in graph.sparse_initializer))
    literals = (name for node in graph.node if node.op_type == "Constant" for name in node.output)
    for name in (*(each.name for each in stored), *literals):
        bare.graph.initializer.add(name=name)
    return bytes(bare.SerializeToString())


def _admit(model: ModelProto) -> None:
    # A file that is cut between two fields still parses.
    if not model.graph.output:
        raise InputError(f"{_DAMAGED}: it has no graph with an output")
    if not model.opset_import:
        raise InputError(f"{_DAMAGED}: it names no opset")
    parts = list(messages(model))
    for part in parts:
        _admit_text(part)
    newest = onnx.defs.onnx_opset_version()
    for part in parts:
        is_opset = isinstance(part, onnx.OperatorSetIdProto)
        if is_opset and part.domain in ("", "ai.onnx") and not 0 < part.version <= newest:
            remedy = "upgrade that package, or export the model with an older opset"
            raise InputError(
                f"its opset is {part.version}, and onnx {onnx.__version__} knows only opsets "
                f"up to {newest}" + f"; {remedy}" * (part.version > 0)
            )
    _refuse_recursion(model)


def _admit_text(message: Message) -> None:
    """Protobuf hands over bytes in place of a string that it cannot decode."""
    for field in message.DESCRIPTOR.fields:
        if field.type == FieldDescriptor.TYPE_STRING and field.name != "doc_string":
            held = getattr(message, field.name)
            for text in [held] if isinstance(held, str | bytes) else held:
                if isinstance(text, bytes):
                    raise InputError(f"it is damaged: the {field.name} {text[:40]!r} is not UTF-8")


def _nodes_in(message: Message) -> Iterator[NodeProto]:
    return (each for each in messages(message) if isinstance(each, NodeProto))


def _refuse_recursion(model: ModelProto) -> None:
    calls = nx.DiGraph(
        [
            ((function.name, function.domain, function.overload), (n.op_type, n.domain, n.overload))
            for function in model.functions
            for n in _nodes_in(function)
        ]
    )
    if not nx.is_directed_acyclic_graph(calls):
        names = [caller[0] for caller, _ in nx.find_cycle(calls)]
        raise InputError(f"its functions call each other in a cycle: {listed(names)}")
