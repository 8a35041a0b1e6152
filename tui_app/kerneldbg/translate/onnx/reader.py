"""Walks a model's graph, its subgraphs, and the bodies of its functions."""

from __future__ import annotations

import contextlib
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
)

from kerneldbg import limits
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.ir.admission import admit_size
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.mlir.operation import MALFORMED
from kerneldbg.native.shared import Array, exact_dtype, storage_dtype
from kerneldbg.ops import GraphBuilder, Reshape, admit_constant
from kerneldbg.ops.folding import Known
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.graph.reader import Bundle
from kerneldbg.translate.onnx.definitions import schema_body
from kerneldbg.translate.onnx.node import NEWEST_OPSET, Op, defaults_of, domain_of
from kerneldbg.translate.onnx.order import ordered, title, uses
from kerneldbg.translate.onnx.tensors import Weights, format_of, input_type
from kerneldbg.translate.onnx.text import ModelText

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')


class Reader:
    def __init__(self, model: ModelProto, given: Mapping[str, Array], weights: Weights) -> None:
        self._model, self._given, self.weights = model, given, weights
        self.line = ModelText(model).line
        self.functions = {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}
        # What folds from constants alone, and what does with the inputs that the user gave.
        self.constants: Known = {}
        self._known: Known = {}
        self._fixed: set[str] = set()
        # The line and the title of what is being read, outermost first.
        self._active: list[tuple[int, str]] = []
        self._steps = 0
        # Those of the main graph's values.
        self.names: set[str] = set()

    def graph(self, sizes: Mapping[str, int]) -> Graph:
        builder, graph = GraphBuilder(), self._model.graph
        scope = _Scope(self, builder, _opsets(self._model.opset_import), ChainMap(), {})
        self.names = {each.name for each in (*graph.input, *graph.initializer)}
        self.names.update(name for node in graph.node for name in node.output if name)
        builder.reserve(self.names)
        # An input that has an initializer is a constant, unless the user gives it.
        defaults = {each.name for each in graph.initializer} - self._given.keys()
        for info in (each for each in graph.input if each.name not in defaults):
            builder.begin(line := self.line(info))
            with self.reading(line, f"input {info.name}"):
                stated = input_type(info, sizes, given := self._given.get(info.name))
                value = builder.input(info.name, stated.type, stated.shape)
            scope.values[info.name] = value
            if given is not None and given.size == value.size:
                is_bits = given.dtype == storage_dtype(value.type)
                exact = given if is_bits else given.astype(exact_dtype(value.type))
                self._known[value.name] = exact.view(storage_dtype(value.type)).reshape(value.shape)
        if not graph.output:
            raise NotRunnableError("it returns nothing")
        outputs = scope.run(graph)
        for info, value in zip(graph.output, outputs, strict=True):
            if isinstance(value, Bundle):
                raise NotRunnableError(f"its output {info.name} is a sequence")
        return replace(builder.finish(outputs), fixed=frozenset(self._fixed))

    def array(self, builder: GraphBuilder, value: Value) -> Array | None:
        if (bits := builder.array(value, self.constants)) is not None:
            return bits
        if (bits := builder.array(value, self._known)) is not None:
            waiting, seen = [value], set[Value]()
            while waiting:
                if not (node := builder.producer(each := waiting.pop())):
                    self._fixed.add(each.name)
                elif each not in seen:
                    seen.add(each)
                    waiting += node.operands
        return bits

    @contextlib.contextmanager
    def reading(self, line: int, what: str) -> Iterator[None]:
        """An error leaves `what` among the active, for `located` to name."""
        self._active.append((line, what))
        admit_size(depth=len(self._active))
        self._steps += 1
        if self._steps > limits.OPS:
            raise InputError(f"with calls written out, it is over {limits.OPS:,} ops")
        yield
        self._active.pop()

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        depth = len(self._active)
        try:
            yield
        except (NotRunnableError, InvalidError) as error:
            inner = [what for _, what in self._active[depth:]]
            del self._active[depth:]
            raise type(error)(": ".join([*inner, str(error)])) from error.__cause__ or error

    def located(self, error: Exception) -> Exception:
        lines = [line for line, _ in self._active if line]
        titles = dict.fromkeys(what for _, what in self._active)
        cause = "its inputs or attributes are not as we expect"
        message = ": ".join([*titles, cause if isinstance(error, MALFORMED) else str(error)])
        if isinstance(error, InvalidError):
            return InvalidError(message, tuple(line - 1 for line in lines[-1:]))
        is_of_file = isinstance(error, InputError) and not self._active
        cures = error.suggestions if isinstance(error, NotRunnableError) else ()
        return InputError(message) if is_of_file else NotRunnableError(message).suggesting(*cures)


@dataclass(frozen=True)
class _Scope:
    """The values of one graph, or of one call of a function, with the `attributes` of that call."""

    reader: Reader
    builder: GraphBuilder
    opsets: Mapping[str, int]
    values: ChainMap[str, Value | None]
    attributes: Mapping[str, AttributeProto]
    # A function's values and lines are those of its call.
    is_function: bool = False

    def within(self, region: GraphBuilder) -> _Scope:
        return replace(self, builder=region)

    def array(self, value: Value) -> Array | None:
        return self.reader.array(self.builder, value)

    def constant_array(self, value: Value) -> Array | None:
        return self.builder.array(value, self.reader.constants)

    def attempt(self) -> contextlib.AbstractContextManager[None]:
        return self.reader.attempt()

    def defines(self, node: NodeProto) -> bool:
        return self._function(node) is not None

    def _function(self, node: NodeProto) -> FunctionProto | None:
        return self.reader.functions.get((domain_of(node.domain), node.op_type, node.overload))

    def expand(self, own: Op) -> list[Value | None]:
        domain = domain_of(own.node.domain)
        local = self._function(own.node)
        function = local or schema_body(own)
        require(len(own.inputs) <= len(function.input), "it has too many inputs")
        stated = own.written if local or not own.schema else own.schema.attributes
        own.ignore(*range(len(own.inputs)), *stated)
        attributes = {each.name: each for each in function.attribute_proto}
        attributes |= {} if local else defaults_of(own.op_type, own.opset, domain)
        opsets = {**self.opsets, **_opsets(function.opset_import)}
        values: dict[str, Value | None] = dict.fromkeys(function.input)
        values.update(zip(function.input, own.inputs, strict=False))
        attributes |= own.written
        scope = _Scope(
            self.reader, self.builder, opsets, ChainMap(values), attributes, is_function=True
        )
        wanted = [name if own.wants(n) else "" for n, name in enumerate(function.output)]
        for node in ordered(function.node, wanted, values):
            scope.read(node)
        return [scope.values.get(name) for name in wanted]

    def subgraph(self, graph: GraphProto, arguments: Sequence[Value]) -> list[Value]:
        names = [each.name for each in graph.input][: len(arguments)]
        require(len(names) == len(arguments), f"its body must take {len(arguments)} inputs")
        values = self.values.new_child(dict(zip(names, arguments, strict=True)))
        return replace(self, values=values).run(graph)

    def run(self, graph: GraphProto) -> list[Value]:
        outputs = [each.name for each in graph.output]
        stored: dict[str, TensorProto | SparseTensorProto] = {e.name: e for e in graph.initializer}
        stored |= {each.values.name: each for each in graph.sparse_initializer}

        def load(names: Iterable[str]) -> None:
            for name in names:
                if name in stored and name not in self.values.maps[0]:
                    with self._giving(stored[name], [name], f"initializer {name}", "weight"):
                        self._bind({name: self.constant(stored[name])})

        listed = sorted(graph.node, key=self.reader.line)
        for node in ordered(listed, outputs, {*self.values, *stored}):
            load(uses(node))
            self.read(node)
        load(outputs)
        return [self._value(name) for name in outputs]

    def constant(self, tensor: TensorProto | SparseTensorProto) -> Value:
        stored = tensor if isinstance(tensor, TensorProto) else tensor.values
        admit_constant(element := format_of(stored.data_type), tensor.dims)
        array = self.reader.weights(stored)
        if isinstance(tensor, SparseTensorProto):
            at, whole = self.reader.weights(tensor.indices), np.zeros(tensor.dims, array.dtype)
            (whole.reshape(-1) if at.ndim == 1 else whole)[tuple(np.atleast_2d(at.T))] = array
            array = whole
        return self.builder.constant(element, array)

    def read(self, node: NodeProto) -> None:
        with self._giving(node, node.output, title(node), node.op_type, _location(node)):
            domain = domain_of(node.domain)
            require(domain or domain in self.opsets, "the model imports no opset of ONNX")
            inputs = [self._input(name) for name in node.input]
            written = dict(self._written(node))
            made = Op(self, node, self.opsets.get(domain, 1), inputs, written).results()
            pairs = zip(node.output, made, strict=False)
            self._bind({name: each for name, each in pairs if name and each})

    def _written(self, node: NodeProto) -> Iterator[tuple[str, AttributeProto]]:
        for each in node.attribute:
            if not each.ref_attr_name:
                yield each.name, each
            elif each.ref_attr_name in self.attributes:
                yield each.name, self.attributes[each.ref_attr_name]

    def _input(self, name: str) -> Value | None:
        if name and name not in self.values:
            raise NotRunnableError(f"it uses {name}, an output that we cannot give")
        return self.values.get(name)

    def _value(self, name: str) -> Value:
        if (value := self.values.get(name)) is None:
            raise NotRunnableError(f"{name} is an output that we cannot give")
        return value

    @contextlib.contextmanager
    def _giving(
        self, part: object, names: Sequence[str], what: str, spelling: str, location: str = ""
    ) -> Iterator[None]:
        builder, names = self.builder, [each for each in names if each]
        with builder.nested():
            if not self.is_function:
                line = self.reader.line(part) or builder.line
                builder.begin(line, location or builder.location, spelling, names)
            with self.reader.reading(builder.line, what):
                yield

    def _own_name(self, name: str) -> str:
        """A subgraph's value must not take the name of one in the main graph, which pairs by it."""
        return f"{name}_inner" if len(self.values.maps) > 1 and name in self.reader.names else name

    def _bind(self, named: Mapping[str, Value]) -> None:
        """Each name in the model is a value, even one that only repeats another."""
        self.values.update(named)
        named = {name: each for name, each in named.items() if not isinstance(each, Bundle)}
        results = list(named.values())
        if not self.is_function:
            for number, value in enumerate(results):
                if not self.builder.is_new(value) or value in results[:number]:
                    results[number] = self.builder.add(Reshape(value.shape), value)
            results = self.builder.end(results, [*map(self._own_name, named)])
        self.values.update(zip(named, results, strict=True))


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(each.domain): each.version for each in imports}
    if opsets.get("", 0) > NEWEST_OPSET:
        raise InputError(
            f"opset {opsets['']} is newer than {NEWEST_OPSET}, the last that the onnx package knows"
        )
    return opsets


def _location(node: NodeProto) -> str:
    """The innermost frame that is the user's own, of those that PyTorch's exporter records."""
    traces = (e.value for e in node.metadata_props if e.key == "pkg.torch.onnx.stack_trace")
    frames = _FRAME.findall(next(traces, ""))
    own = [each for each in frames if "-packages" not in each[0]]
    return ":".join((own or frames)[-1]) if frames else ""
