"""ONNX's types and arrays as ours."""

from collections.abc import Callable, Mapping

import numpy as np
from onnx import TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from kerneldbg.errors import OTHER_INPUTS, NotRunnableError, Suggestion
from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.native.shared import Array, exact_dtype

# Gives a tensor's elements, as stored bits or in any dtype of their size.
Weights = Callable[[TensorProto], Array]
PLAIN_NAMES = {
    "FLOAT": "f32",
    "DOUBLE": "f64",
    "FLOAT16": "f16",
    "BFLOAT16": "bf16",
    "BOOL": "bool",
}
PLAIN_NAMES |= {f"INT{bits}": f"i{bits}" for bits in (4, 8, 16, 32, 64)}
PLAIN_NAMES |= {f"UINT{bits}": f"u{bits}" for bits in (4, 8, 16, 32, 64)}
_NAMES = PLAIN_NAMES | {
    "FLOAT4E2M1": "f4E2M1FN",
    "FLOAT6E2M3": "f6E2M3FN",
    "FLOAT6E3M2": "f6E3M2FN",
}
_NAMES |= {"FLOAT8E8M0": "f8E8M0FNU"}
_NAMES |= {f"FLOAT8{name[2:].upper()}": name for name in FORMATS if name.startswith("f8")}
ELEMENTS: dict[int, Format] = {
    code: FORMATS[_NAMES[name]] for name, code in TensorProto.DataType.items() if name in _NAMES
}
CODES = {element: code for code, element in ELEMENTS.items()}


def format_of(code: int) -> Format:
    if code not in ELEMENTS:
        names = {number: name.lower() for name, number in TensorProto.DataType.items()}
        raise NotRunnableError(f"{names.get(code, code)} is not a number format that we know")
    return ELEMENTS[code]


def array_of(tensor: TensorProto) -> Array:
    if tensor.data_location == TensorProto.EXTERNAL:
        raise NotRunnableError(f"the elements of {tensor.name} are in another file")
    array, element = np.asarray(numpy_helper.to_array(tensor)), ELEMENTS.get(tensor.data_type)
    # Our bytes hold an int4's value, and ONNX's arrays hold its four bits.
    return array.astype(exact_dtype(element), copy=False) if element else array


def tensor_of(bits: Array, element: Format, name: str = "") -> TensorProto:
    values = np.asarray(bits).view(exact_dtype(element))
    dtype = helper.tensor_dtype_to_np_dtype(CODES[element])
    return numpy_helper.from_array(values.astype(dtype, copy=False), name)


def type_proto(tensor: TensorType) -> TypeProto:
    return helper.make_tensor_type_proto(CODES[tensor.type], tensor.shape)


def input_type(info: ValueInfoProto, sizes: Mapping[str, int], given: Array | None) -> TensorType:
    """A dimension with no name is `INPUT:AXIS` in `sizes`."""
    if (kind := info.type.WhichOneof("value")) != "tensor_type":
        what = str(kind).removesuffix("_type").replace("_", " ")
        raise NotRunnableError(f"its type is {what}, and we take only tensors")
    stated = info.type.tensor_type
    element = format_of(stated.elem_type)
    if not stated.HasField("shape"):
        if given is None:
            raise NotRunnableError("its shape is not stated, so give it with --input").suggesting(
                *OTHER_INPUTS
            )
        return TensorType(element, given.shape)
    shape = []
    for axis, dimension in enumerate(stated.shape.dim):
        name = dimension.dim_param or f"{info.name}:{axis}"
        if dimension.HasField("dim_value") and dimension.dim_value >= 0:
            shape.append(dimension.dim_value)
        elif given is not None and given.ndim == len(stated.shape.dim):
            shape.append(given.shape[axis])
        elif name in sizes:
            shape.append(sizes[name])
        else:
            raise NotRunnableError(
                f"the size of {name} is not known, so give --dim {name}=N"
            ).suggesting(Suggestion("dim", f"{name}=1"))
    return TensorType(element, tuple(shape))
