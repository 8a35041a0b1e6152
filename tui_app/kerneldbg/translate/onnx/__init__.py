"""An ONNX model as a graph. Importing this imports `onnx`, which is slow."""

import importlib
import pkgutil
from collections.abc import Mapping

from onnx import ModelProto

from kerneldbg.ir.graph import Graph
from kerneldbg.native.shared import Array
from kerneldbg.translate.faults import FAULTS
from kerneldbg.translate.onnx import contrib, ops
from kerneldbg.translate.onnx.reader import Reader
from kerneldbg.translate.onnx.tensors import Weights, array_of

for _package in (ops, contrib):
    for _module in pkgutil.iter_modules(_package.__path__):
        importlib.import_module(f"{_package.__name__}.{_module.name}")


def graph_of(
    model: ModelProto,
    sizes: Mapping[str, int] | None = None,
    given: Mapping[str, Array] | None = None,
    weights: Weights = array_of,
) -> Graph:
    """`sizes` are those of named dimensions. Lines are those of the model's `ModelText`.

    The arrays that are `given` size their inputs, and are constants where one decides a shape.
    A node that stops us is named in a NotRunnableError or an InvalidError.
    """
    reader = Reader(model, given or {}, weights)
    try:
        return reader.graph(sizes or {})
    except FAULTS as error:
        raise reader.located(error) from error
