"""A node as its rule sees it, and the table of rules.

@reads("Transpose")
def _transpose(own: Op) -> Value:
    return own.add(Transpose(own.ints("perm")), own.operand(0))
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper

from kerneldbg.errors import OTHER_INPUTS, InvalidError, NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array, exact_dtype
from kerneldbg.ops import GraphBuilder, Operator
from kerneldbg.ops.shape_rules import Ints, require
from kerneldbg.translate.onnx.tensors import format_of

NEWEST_OPSET = onnx.defs.onnx_opset_version()
# None stands for an output that the rule does not give, which is refused if it is used.
Results = Value | Sequence[Value | None]
Rule = Callable[["Op"], Results]
# By domain and op type.
RULES: dict[tuple[str, str], Rule] = {}
_REQUIRED: Any = object()


def reads(*op_types: str, domain: str = "") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(((domain, each), rule) for each in op_types)
        return rule

    return register


@functools.cache
def schema_of(op_type: str, opset: int, domain: str) -> onnx.defs.OpSchema | None:
    """ONNX Runtime writes some ops into opsets that lack them, with their first meaning."""
    for version in range(opset, max(opset, NEWEST_OPSET) + 1):
        if onnx.defs.has(op_type, version, domain):
            return onnx.defs.get_schema(op_type, version, domain)
    return None


class Scope(Protocol):
    """What a node can ask of the graph or the function that it is in."""

    @property
    def builder(self) -> GraphBuilder: ...

    @property
    def opsets(self) -> Mapping[str, int]: ...

    def within(self, region: GraphBuilder) -> Scope:
        """The same scope, whose nodes go into a region."""

    def subgraph(self, graph: GraphProto, arguments: Sequence[Value]) -> list[Value]: ...

    def constant(self, tensor: TensorProto) -> Value: ...

    def array(self, value: Value) -> Array | None:
        """Its stored bits. If they need any of the user's inputs, the graph is fixed to those."""

    def constant_array(self, value: Value) -> Array | None:
        """Its stored bits, if they depend on constants alone."""

    def defines(self, node: NodeProto) -> bool:
        """Whether the node calls one of the model's own functions."""

    def expand(self, own: Op) -> list[Value | None]:
        """Writes out a call of the model's own function, or the body that a schema gives."""

    def attempt(self) -> AbstractContextManager[None]:
        """For a way of reading the node in hand that has another to fall back on."""


@dataclass
class Op:
    """An operand, or an attribute not at its default, that the rule never asks for refuses it."""

    scope: Scope
    node: NodeProto
    # The version of its domain.
    opset: int
    inputs: Sequence[Value | None]
    # As written, with references to a function's attributes followed.
    written: Mapping[str, AttributeProto]
    _asked: set[int | str] = field(default_factory=set)

    @property
    def builder(self) -> GraphBuilder:
        return self.scope.builder

    @property
    def op_type(self) -> str:
        return self.node.op_type

    @property
    def schema(self) -> onnx.defs.OpSchema | None:
        return schema_of(self.op_type, self.opset, domain_of(self.node.domain))

    @property
    def operands(self) -> list[Value]:
        """All of them, for an op that has no optional ones."""
        return [self.operand(number) for number in range(len(self.inputs))]

    def operand(self, number: int) -> Value:
        if (value := self.optional(number)) is None:
            raise InvalidError(f"it lacks input {number}")
        return value

    def optional(self, number: int) -> Value | None:
        self._asked.add(number)
        return self.inputs[number] if number < len(self.inputs) else None

    def wants(self, number: int) -> bool:
        """Whether the node names that output."""
        return number < len(self.node.output) and bool(self.node.output[number])

    def folded(self, value: Value) -> Array | None:
        """Its elements, if they depend on constants and on the user's arrays alone."""
        bits = self.scope.array(value)
        return None if bits is None else bits.view(exact_dtype(value.type))

    def known(self, number: int) -> Array:
        if (array := self.folded(self.operand(number))) is None:
            name = self.node.input[number]
            raise NotRunnableError(
                f"it needs the value of {name}, which depends on data; --input can supply that"
            ).suggesting(*OTHER_INPUTS)
        return array

    def listed(self, number: int, name: str = "", default: Any = _REQUIRED) -> Any:
        """A tuple of the numbers in an operand, which older opsets have as the attribute `name`."""
        if self.optional(number) is not None:
            return tuple(self.known(number).ravel().tolist())
        require(name or default is not _REQUIRED, f"it lacks input {number}")
        value = self.attribute(name, default)
        return (value,) if isinstance(value, int | float) else value

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        """As written, or else the schema's default, or else `default`. Lists are tuples."""
        self._asked.add(name)
        if (found := self.written.get(name) or self._default(name)) is not None:
            return _plain(helper.get_attribute_value(found))
        require(default is not _REQUIRED, f"it lacks `{name}`")
        return default

    def integer(self, name: str, default: int = _REQUIRED) -> int:
        return int(self.attribute(name, default))

    def number(self, name: str, default: float = _REQUIRED) -> float:
        return float(self.attribute(name, default))

    def ints(self, name: str, default: Sequence[int] = _REQUIRED) -> Ints:
        return tuple(map(int, self.attribute(name, default)))

    def word(self, name: str, default: str = _REQUIRED) -> str:
        return str(self.attribute(name, default))

    def element(self, name: str, default: Format = _REQUIRED) -> Format:
        """An attribute that names a number format, where 0 is as good as none."""
        code = self.attribute(name, default if default is _REQUIRED else 0)
        return default if not code and default is not _REQUIRED else format_of(code)

    def axis(self, rank: int, name: str = "axis", default: int = _REQUIRED) -> int:
        return axes_within([self.integer(name, default)], rank)[0]

    def ignore(self, *what: int | str) -> None:
        """Says that these operands and attributes cannot change the result."""
        self._asked.update(what)

    def add(self, operator: Operator, *operands: Value) -> Value:
        return self.builder.add(operator, *operands)

    def constant(self, elements: Any, element: Format) -> Value:
        return self.builder.constant(element, np.asarray(elements).astype(exact_dtype(element)))

    def tensor(self, tensor: TensorProto) -> Value:
        return self.scope.constant(tensor)

    def call(self, op_type: str, *operands: Value | None, **attributes: Any) -> Value:
        """What another op gives, as of the newest opset. A domain goes before a dot."""
        return self.call_all(op_type, 1, *operands, **attributes)[0]

    def call_all(
        self, op_type: str, count: int, *operands: Value | None, **attributes: Any
    ) -> list[Value]:
        """Its first `count` outputs."""
        domain, _, name = op_type.rpartition(".")
        inputs = [each.name if each else "" for each in operands]
        outputs = [f"output{number}" for number in range(count)]
        node = helper.make_node(name, inputs, outputs, domain=domain, **attributes)
        written = {each.name: each for each in node.attribute}
        made = Op(self.scope, node, 1 if domain else NEWEST_OPSET, operands, written).results()
        results = [each for each in made[:count] if each is not None]
        if len(results) < count:
            raise NotRunnableError(f"we cannot give output {len(results)} of {name}")
        return results

    def expanded(self) -> list[Value | None]:
        """What its function body gives."""
        return self.scope.expand(self)

    def results(self) -> list[Value | None]:
        key = domain_of(self.node.domain), self.op_type
        is_local = self.scope.defines(self.node)
        made = self.expanded() if is_local or key not in RULES else RULES[key](self)
        for number, value in enumerate(self.inputs):
            if value is not None and number not in self._asked:
                raise NotRunnableError(f"we cannot run it with input {number}")
        for name in sorted(self.written.keys() - self._asked):
            default = self._default(name)
            if not default or self.attribute(name) != _plain(helper.get_attribute_value(default)):
                raise NotRunnableError(f"we cannot run it with that `{name}`")
        return [made] if isinstance(made, Value) else list(made)

    def _default(self, name: str) -> AttributeProto | None:
        return defaults_of(self.op_type, self.opset, domain_of(self.node.domain)).get(name)


@functools.cache
def defaults_of(op_type: str, opset: int, domain: str) -> dict[str, AttributeProto]:
    schema = schema_of(op_type, opset, domain)
    stated = schema.attributes.items() if schema else ()
    return {name: each.default_value for name, each in stated if each.default_value.type}


def domain_of(written: str) -> str:
    return "" if written == "ai.onnx" else written


def axes_within(axes: Sequence[int], rank: int) -> Ints:
    """With those that count from the end made positive."""
    require(not any(isinstance(each, float) for each in axes), "an axis must be an integer")
    require(all(-rank <= each < rank for each in axes), f"{list(axes)} is outside a rank of {rank}")
    return tuple(each % rank for each in axes)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value
