"""Cuts a function of MLIR on tensors, op by op from its own text. Calls are opened."""

import contextlib
import itertools
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from kerneldbg.errors import KerneldbgError
from kerneldbg.formats.cutting.cut import Cut, UnwritableError
from kerneldbg.formats.cutting.mlir_sizes import dense_of, resized, resized_type, weights
from kerneldbg.formats.excerpts import Excerpt, Printed
from kerneldbg.ir.graph import Graph, TensorType, Value
from kerneldbg.mlir.operation import Block, Operation, captured, spellings, walk
from kerneldbg.mlir.tokens import respelled
from kerneldbg.mlir.types import Type, tensor_of
from kerneldbg.trace.stage import Stage
from kerneldbg.translate.mlir_function import to_graph
from kerneldbg.translate.opaque import Tolerant

_OPENED = ("func.call", "util.call")
# The calls that lead to an op, and then the op.
Path = tuple[Operation, ...]


class _Recorder(Tolerant):
    """Reads a function again, to learn which values of its graph each op gives."""

    def __init__(self, symbols: Sequence[Operation]) -> None:
        super().__init__(symbols)
        self.results: dict[Path, list[Value]] = {}

    def read(self, operation: Operation, operands: list[Value]) -> list[Value]:
        results = self.results[tuple(self.active)] = super().read(operation, operands)
        return results


@dataclass(eq=False)
class _Result:
    """A value of the file. An argument has no step."""

    name: str
    type: Type
    value: str
    step: "_Step | None" = None


@dataclass(eq=False)
class _Step:
    path: Path
    operands: Mapping[str, _Result]
    results: list[_Result] = field(default_factory=list)


class MlirWriter:
    suffix = ".mlir"

    def __init__(self, stage: Stage) -> None:
        if not stage.excerpt:
            raise UnwritableError(f"{stage.name} has no function to write")
        self._printed = Printed(stage.excerpt())
        self._functions = [e for e in walk(self._printed.operations) if e.is_function and e.body]
        self._steps: list[_Step] = []
        # Where each value of the graph is first defined.
        self.boundaries: dict[str, _Result] = {}
        # A dispatch, or a model that launches some, is only written whole.
        with contextlib.suppress(KerneldbgError):
            if graph := stage.as_graph():
                self._read(self._functions[-1], graph)

    def _read(self, function: Operation, graph: Graph) -> None:
        assert function.body
        recorder, declared = _Recorder(self._functions), function.body.arguments
        read = to_graph(
            function, {e.name: e.shape for e in graph.inputs}, self._functions, recorder
        )
        if read.inputs != graph.inputs:
            return
        self._recorder = recorder
        pairs = zip(declared.items(), graph.inputs, strict=True)
        arguments = [_Result(name, type_, value.name) for (name, type_), value in pairs]
        self._open(function.body, arguments, ())
        for each in (*arguments, *(result for step in self._steps for result in step.results)):
            if each.value in graph.values and each.type.format:
                self.boundaries.setdefault(each.value, each)

    def _open(self, block: Block, arguments: Sequence[_Result], calls: Path) -> list[_Result]:
        scope = dict(zip(block.arguments, arguments, strict=True))

        def find(name: str) -> _Result:
            return next(scope[each] for each in spellings(name) if each in scope)

        *operations, end = block.operations
        for op in operations:
            path = (*calls, op)
            if op.name in _OPENED:
                results = self._open(self._body(op.callee), [*map(find, op.operands)], path)
            else:
                step = _Step(path, {name: find(name) for name in captured(op)})
                given = zip(op.results, op.result_types, self._recorder.results[path], strict=False)
                results = step.results = [_Result(n, t, value.name, step) for n, t, value in given]
                self._steps.append(step)
            scope.update(zip(op.results, results, strict=True))
        return [*map(find, end.operands)]

    def _body(self, symbol: str) -> Block:
        return next(each.body for each in self._functions if each.symbol == symbol and each.body)

    def write(self, cut: Cut) -> bytes:
        ports = (*cut.inputs, *cut.outputs)
        if not all(value in self.boundaries for port in ports for value in port.values):
            raise UnwritableError("the cut passes through an op")
        names = _Names([f"%{port.name}" for port in cut.inputs])
        declared, body = [], []
        for port in cut.inputs:
            own = [self.boundaries[value] for value in port.values]
            type_ = _static(own[0].type if own else None, port.type, cut)
            declared.append(f"%{port.name}: {type_}")
            for each in own:
                names.given[each] = name = f"%{port.name}"
                if (wanted := resized_type(each.type, cut)) != type_:
                    names.given[each] = names.fresh((), f"{name}_cast")
                    body.append(f"{names.given[each]} = tensor.cast {name} : {type_} to {wanted}")
        outputs = [self.boundaries[port.values[0]] for port in cut.outputs]
        body += [self._written(each, names, cut) for each in self._between(names.given, outputs)]
        types = ", ".join(resized_type(each.type, cut) for each in outputs)
        body.append(f"return {', '.join(map(names.of, outputs))} : {types}")
        excerpt, indented = Excerpt(), textwrap.indent("\n".join(body), "  ")
        own_text = f"func.func @main({', '.join(declared)}) -> ({types}) {{\n{indented}\n}}"
        function = excerpt.adopt(own_text, self._aliases(cut))
        # What a region calls stays a function.
        callees = excerpt.needed(function, "main", {}, lambda _: [self._printed])
        if any(map(weights, callees)):
            raise UnwritableError("a function that it calls holds a weight")
        return excerpt.module([function, *(resized(each, cut) for each in callees)]).encode()

    def _aliases(self, cut: Cut) -> dict[str, str]:
        aliases = self._printed.aliases.items()
        return {name: resized(text, cut) if name[0] == "!" else text for name, text in aliases}

    def _between(self, given: Mapping[_Result, str], outputs: Sequence[_Result]) -> list[_Step]:
        needed: set[_Step] = set()
        waiting = list(outputs)
        while waiting:
            if (each := waiting.pop()) in given or each.step in needed:
                continue
            if not each.step:
                raise UnwritableError(f"no input of the cut stands for {each.name}")
            needed.add(each.step)
            waiting += each.step.operands.values()
        return [each for each in self._steps if each in needed]

    def _written(self, step: _Step, names: "_Names", cut: Cut) -> str:
        text, operation = self._printed.text(step.path[-1]), step.path[-1]
        # The search does not look into a region, so it would not know of one.
        if operation.regions and weights(text):
            raise UnwritableError(f"line {operation.line}: its region holds a weight")
        array = cut.constants.get(step.results[0].value) if dense_of(operation) else None
        return respelled(resized(text, cut, array), names.within(step))


def _static(declared: Type | None, port: TensorType, cut: Cut) -> str:
    """A size that was only known from an option becomes a part of the type."""
    if declared and None not in declared.shape:
        return resized_type(declared, cut)
    return str(tensor_of(port.type, cut.shape(port.shape)))


class _Names:
    """Values keep their names, but for those that another function or a port has taken."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.given: dict[_Result, str] = {}
        self._taken = set(taken)
        self._known: dict[tuple[Path, str], str] = {}

    def fresh(self, calls: Path, name: str) -> str:
        base, mark, number = name.partition("#")
        if (calls, base) not in self._known:
            stem = re.sub(r"[^\w$.]", "_", f"_{calls[-1].callee}_" if calls else "_")
            others = (f"%{stem}{base[1:]}{'_' * n}" for n in itertools.count())
            choices = others if calls else itertools.chain([base], others)
            self._known[calls, base] = next(e for e in choices if e not in self._taken)
            self._taken.add(self._known[calls, base])
        return self._known[calls, base] + mark + number

    def of(self, result: _Result) -> str:
        calls = result.step.path[:-1] if result.step else ()
        return self.given.get(result) or self.fresh(calls, result.name)

    def within(self, step: _Step) -> Callable[[str], str]:
        def respell(token: str) -> str:
            if token in step.operands:
                return self.of(step.operands[token])
            return self.fresh(step.path[:-1], token) if token[0] == "%" else token

        return respell
