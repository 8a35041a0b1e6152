"""The function bodies by which ONNX defines some of its ops."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import (
    FunctionProto,
    TypeProto,
    helper,
)

from kerneldbg.errors import NotRunnableError
from kerneldbg.translate.onnx.node import Op
from kerneldbg.translate.onnx.tensors import type_proto


def schema_body(own: Op) -> FunctionProto:
    if not (schema := own.schema):
        raise NotRunnableError("not an op that we can run")

    def newest(versions: Sequence[int]) -> int:
        return max((each for each in versions if each <= own.opset), default=min(versions))

    if versions := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        node = helper.make_node(own.op_type, [], own.node.output)
        node.input.extend(f"input{n}" if each else "" for n, each in enumerate(own.inputs))
        for name, attribute in own.written.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        types = [type_proto(each) if each else TypeProto() for each in own.inputs]
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            newest(versions), node.SerializeToString(), [e.SerializeToString() for e in types]
        )
    elif versions := schema.function_opset_versions:  # type: ignore[attr-defined]
        body = schema.get_function_with_opset_version(newest(versions))  # type: ignore[attr-defined]
    else:
        raise NotRunnableError("not an op that we can run")
    function: FunctionProto = FunctionProto.FromString(body)
    if not function.node:
        raise NotRunnableError("ONNX does not define it for these inputs")
    return function
