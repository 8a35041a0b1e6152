"""The ops and types through which a dispatch reaches its bindings."""

from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type, parse_type

LOADS = ("flow.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.load")
STORES = ("flow.dispatch.tensor.store", "iree_tensor_ext.dispatch.tensor.store")
_ENCODINGS = ("source_encoding", "target_encoding", "result_encoding")


def held(declared: Type) -> Type:
    """The tensor in `!flow.dispatch.tensor<readonly:tensor<4xf32>>`. Any other type is itself."""
    if declared.kind.endswith("dispatch.tensor"):
        return parse_type(declared.parameters[0].partition(":")[2].strip())
    return declared


def binding_name(binding: int, offset: int | None, is_shared: bool) -> str:
    """Both routes give a tensor this name, so that their stages can be compared."""
    return f"binding{binding}_at_{offset}" if is_shared else f"binding{binding}"


def tensors_of(op: Operation) -> list[Type]:
    """The tensor types of an import or an export. The first is the one that the caller sees."""
    stated = (op.attributes.get(each) for each in _ENCODINGS)
    return [
        each for each in (*stated, *op.types) if isinstance(each, Type) and each.kind == "tensor"
    ]
