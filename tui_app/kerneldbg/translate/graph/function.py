"""Runs through a function on tensors, and writes down the program that it computes."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import replace

from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.ir.admission import admit_size
from kerneldbg.ir.names import identifier
from kerneldbg.ir.nodes import Node, op
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Compute, Input, Program, axes_of
from kerneldbg.mlir.flags import fast_maths
from kerneldbg.mlir.operation import MALFORMED, Block, Operation, spellings, walk
from kerneldbg.mlir.types import UNKNOWN, Type, fits, how_to_size
from kerneldbg.translate import scalars
from kerneldbg.translate.graph import linalg, slices, tensors
from kerneldbg.translate.graph.builder import Builder, Value, View, as_scalar, as_view
from kerneldbg.translate.structure import STRUCTURED, structure

Scope = MutableMapping[str, Value]
Shapes = Mapping[str, tuple[int, ...]]
_TERMINATORS = ("func.return", "util.return", "linalg.yield", "tensor.yield")


def to_program(
    function: Operation, shapes: Shapes | None = None, functions: Sequence[Operation] = ()
) -> Program:
    """`shapes` size the dynamic arguments, and `functions` are those that it may call.

    The origins of the result are lines of the file. An op that stops us is named with its line, in
    a NotRunnableError or an InvalidError.
    """
    if not function.body:
        raise NotRunnableError(f"line {function.line}: @{function.symbol} has no body")
    return Interpreter(function, functions).program(function.body, shapes or {})


class Interpreter:
    def __init__(self, function: Operation, functions: Sequence[Operation]) -> None:
        self.builder = Builder()
        self.function = function
        self.functions = {each.symbol: each for each in functions}
        self.active: list[Operation] = []
        self.loops: Sequence[Node] = ()
        self.called: set[Operation] = set()
        self.steps = 0

    def program(self, body: Block, shapes: Shapes) -> Program:
        self.builder.line = self.function.line
        args = [self._input(name, declared, shapes) for name, declared in body.arguments.items()]
        try:
            values = self._block(body, args, {})
        except (NotRunnableError, InvalidError, InputError, *MALFORMED) as error:
            raise self._located(error) from None
        if not values:
            raise NotRunnableError(f"line {self.function.line}: the function returns nothing")
        return self._returning(values)

    def _returning(self, values: Sequence[Value]) -> Program:
        outputs: list[str] = []
        for view in map(as_view, values):
            if not isinstance(view.tensor, Compute) or view.tensor.name in outputs:
                axes = axes_of(view.shape)
                copy = Compute("result", view.type, axes, view.at([axis.var for axis in axes]))
                view = self.builder.add(copy)
            assert view.tensor
            outputs.append(view.tensor.name)
        flags = fast_maths(walk([self.function, *self.called]))
        return Program(tuple(self.builder.tensors), tuple(outputs), flags).pruned()

    def _located(self, error: Exception) -> Exception:
        culprit = self.active[-1] if self.active else self.function
        place = f"line {culprit.line}: {culprit.name}"
        if isinstance(error, InvalidError):
            return InvalidError(f"{place}: {error}", (culprit.line - self.function.line,))
        if isinstance(error, MALFORMED):
            return NotRunnableError(f"{place}: its operands or attributes are not as we expect")
        return NotRunnableError(f"{place}: {error}")

    def _input(self, name: str, declared: Type, shapes: Shapes) -> Value:
        place = f"line {self.function.line}: {name} is {declared}"
        bare = name.removeprefix("%")
        if not declared.format or (declared.element and declared.kind != "tensor"):
            raise NotRunnableError(f"{place}, not a ranked tensor of a number format that we know")
        shape = shapes.get(identifier(bare), declared.shape)
        if not fits(shape, declared.shape):
            raise InputError(f"{place}, which --shape {bare}={'x'.join(map(str, shape))} is not")
        if None in shape:
            raise NotRunnableError(f"{place}; {how_to_size(bare, shape)}")
        try:
            view = self.builder.add(Input(name, declared.format, axes_of(s or 0 for s in shape)))
        except InputError as error:
            raise error.at(place) from None
        return view if declared.element else view.at(())

    def _block(self, block: Block, args: Sequence[Value], outer: Scope) -> list[Value]:
        scope: Scope = ChainMap(dict(zip(block.arguments, args, strict=True)), outer)
        for operation in block.operations:
            self.active.append(operation)
            self.steps += 1
            admit_size(self.steps, len(self.active))
            operands = [self._value(name, scope) for name in operation.operands]
            if operation.name in _TERMINATORS:
                self.active.pop()
                return operands
            results = self._operation(operation, operands, scope)
            declared = operation.result_types or [UNKNOWN] * len(results)
            for name, value, expected in zip(operation.results, results, declared, strict=True):
                scope[name] = self._checked(value, expected, operation.line)
            self.active.pop()
        raise InvalidError("its body does not end with a return or a yield")

    def _value(self, name: str, scope: Scope) -> Value:
        for spelling in spellings(name):
            if spelling in scope:
                return scope[spelling]
        raise InvalidError(f"{name} is not defined")

    def _checked(self, value: Value, declared: Type, line: int) -> Value:
        view = as_view(value)
        if declared.format and (
            view.type != declared.format or not fits(view.shape, declared.shape)
        ):
            raise InvalidError(f"it gives {view.type}{list(view.shape) or ''}, not {declared}")
        if isinstance(value, View):
            return value
        self.builder.measure(value)
        return value if value.origin or value.type == INDEX else replace(value, origin=line)

    def _operation(self, operation: Operation, args: list[Value], scope: Scope) -> Sequence[Value]:
        name, builder = operation.name, self.builder
        if len(self.active) == 1 or self.active[-2].name.endswith(".call"):
            builder.begin(operation)
        elif any(each.element for each in operation.result_types):
            raise NotRunnableError("it makes a tensor inside the body of another op")
        if name in tensors.TENSOR_OPS:
            return [tensors.TENSOR_OPS[name](builder, operation, args)]
        if name in scalars.OPS:
            return [self._elementwise(operation, args, n) for n in range(len(operation.results))]
        if name in STRUCTURED:
            return self._structured(operation, [as_view(each) for each in args], scope)
        if name == "linalg.index":
            written = operation.attributes.get("dim", operation.pieces[0])
            return [self.loops[int(written)]]
        if name in ("affine.apply", "affine.min", "affine.max"):
            first, *others = operation.attributes["map"]([as_scalar(each) for each in args])
            for other in others:
                first = op(name.removeprefix("affine."), first, other)
            return [first]
        if name in ("tensor.pad", "tensor.generate"):

            def element(at: Sequence[Node]) -> Node:
                return self._region(operation, at, scope)[0]

            if name == "tensor.pad":
                return [slices.pad(builder, operation, args, element)]
            return [builder.tabulate(tensors.result_shape(operation, args), element)]
        if name in ("func.call", "util.call"):
            callee = self.functions.get(operation.callee)
            if not callee or not callee.body:
                raise NotRunnableError("the function that it calls is not defined in this file")
            self.called.add(callee)
            return self._block(callee.body, args, {})
        raise NotRunnableError("not an op that we can run")

    def _region(self, operation: Operation, args: Sequence[Node], scope: Scope) -> list[Node]:
        (block,) = operation.regions[0]
        return [as_scalar(each) for each in self._block(block, args[: len(block.arguments)], scope)]

    def _elementwise(self, operation: Operation, args: Sequence[Value], result: int) -> Value:
        shapes = {each.shape for each in args if isinstance(each, View)}
        if len(shapes) > 1:
            raise InvalidError("its operands differ in shape")

        def element(at: Sequence[Node]) -> Node:
            elements = [as_view(each).at(at) for each in args]
            return scalars.apply(operation, elements, self.builder.ranges)[result]

        return self.builder.tabulate(shapes.pop(), element) if shapes else element(())

    def _structured(self, operation: Operation, views: list[View], scope: Scope) -> list[View]:
        form = structure(operation, [len(view.shape) for view in views])

        def body(elements: Sequence[Node], loops: Sequence[Node]) -> Sequence[Node]:
            self.loops = loops
            return [form.body(*elements)] if form.body else self._region(operation, elements, scope)

        return linalg.translate(self.builder, form, views, body)
