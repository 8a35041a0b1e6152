"""Gives a size to each dimension that a model's inputs leave open."""

import ast
import contextlib
import operator
from collections.abc import Iterator, Mapping, Sequence

from onnx import ModelProto, TensorShapeProto, ValueInfoProto

from kerneldbg.errors import InputError
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.graph import Value
from kerneldbg.ir.names import identifier
from kerneldbg.native.shared import Array

Shape = tuple[int, ...]
# Defaults go by the axis, since an optimiser may rename a dimension.
BATCH, LENGTH, CHANNELS, SIDE = 2, 8, 3, 32
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


class Sizes:
    """What the user said comes first, then the stage that it is compared with, then a default.

    It names the unnamed dimensions in `model`: the first of `x` becomes `x.0`.
    """

    def __init__(self, model: ModelProto, options: ReadOptions) -> None:
        graph = model.graph
        # Old models list their weights among their inputs.
        weights = {
            e.name for e in (*graph.initializer, *(e.values for e in graph.sparse_initializer))
        }
        self._inputs = {each.name: each for each in graph.input if each.name not in weights}
        self._like = counterparts([*self._inputs], options.like.inputs if options.like else ())
        self.sizes: dict[str, int] = {}
        self.defaults: dict[str, int] = {}
        # The user's arrays, by the names of the inputs that they fit.
        self.given: dict[str, Array] = {}
        arrays = self._arrays(options)
        for name, each in self._inputs.items():
            known = (arrays.get(name), self._like.get(name))
            shapes = [
                options.shapes.get(identifier(name)),
                *(e.shape for e in known if e is not None),
            ]
            _name_dimensions(each, next((len(e) for e in shapes if e is not None), 0))
        self.sizes = {name: options.dims[name] for name in self._names() if name in options.dims}
        self._obey(options, arrays)
        for name, value in self._like.items():
            self.sizes = (_solved(self._inputs[name], value.shape) or {}) | self.sizes
        self._default(options.dims)

    def _arrays(self, options: ReadOptions) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        if archive := options.archive:
            # The archive is in the order of the other stage, and has the inputs that we lack.
            like = options.like
            names = {e.name: e.spelling or e.name for e in like.inputs} if like else {}
            theirs = archive.assigned([*names.values()])
            own = theirs and {name: theirs[names[each.name]] for name, each in self._like.items()}
            arrays = own or archive.assigned([*self._inputs]) or {}
        single = {name: options.inputs.get(identifier(name)) for name in self._inputs}
        return arrays | {name: each for name, each in single.items() if each is not None}

    def _obey(self, options: ReadOptions, arrays: Mapping[str, Array]) -> None:
        """An array that does not fit is left out here, and refused once the signature is known."""
        stated = dict(self.sizes)
        for name, each in self._inputs.items():
            if (shape := options.shapes.get(identifier(name))) is not None:
                if (solved := _solved(each, shape)) is None:
                    declared = ", ".join(d.dim_param or str(d.dim_value) for d in _dimensions(each))
                    raise InputError(f"--shape {name}: {list(shape)} does not fit [{declared}]")
                _agree(stated, solved, f"--shape {name}")
                stated |= solved
        self.sizes = dict(stated)
        for name, array in arrays.items():
            if (solved := _solved(self._inputs[name], array.shape)) is not None:
                _agree(stated, solved, f"the array for {name}")
                self.sizes, self.given[name] = solved | self.sizes, array

    def _default(self, stated: Mapping[str, int]) -> None:
        for name, default in self._open():
            if name not in self.sizes:
                for each in _variables(name):
                    if each not in self.sizes:
                        self.sizes[each] = stated.get(each, default)
                        self.defaults |= {} if each in stated else {each: default}
                if name not in self.sizes:
                    self.sizes[name] = _evaluated(name, self.sizes)

    def _open(self) -> Iterator[tuple[str, int]]:
        """The name and the default of each open dimension."""
        for dimensions in map(_dimensions, self._inputs.values()):
            for axis, each in enumerate(dimensions):
                is_image = len(dimensions) >= 4
                other = (CHANNELS if axis == 1 else SIDE) if is_image else LENGTH
                if each.dim_param:
                    yield each.dim_param, other if axis else BATCH

    def _names(self) -> list[str]:
        return [name for name, _ in self._open()]


def counterparts(names: Sequence[str], theirs: Sequence[Value]) -> dict[str, Value]:
    """By name. Those that are left pair in order, if both sides have as many."""
    by_name = {each.name: each for each in theirs}
    shared = {name: by_name.pop(identifier(name)) for name in names if identifier(name) in by_name}
    rest = [name for name in names if name not in shared]
    renamed = len(rest) == len(by_name)
    return shared | dict(zip(rest, by_name.values(), strict=True)) if renamed else shared


def _dimensions(value: ValueInfoProto) -> Sequence[TensorShapeProto.Dimension]:
    return list(value.type.tensor_type.shape.dim)


def _name_dimensions(value: ValueInfoProto, rank: int) -> None:
    """`rank` is for an input that does not even say how many axes it has."""
    if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape") and rank:
        value.type.tensor_type.shape.dim.extend([TensorShapeProto.Dimension()] * rank)
    for axis, each in enumerate(_dimensions(value)):
        is_fixed = each.HasField("dim_value") and each.dim_value >= 0
        if not is_fixed and each.dim_param in ("", "?", "None", "-1"):
            each.dim_param = f"{value.name}.{axis}"


def _solved(value: ValueInfoProto, shape: Shape) -> dict[str, int] | None:
    """The sizes that give it this shape, if any do."""
    pairs = list(zip(_dimensions(value), shape, strict=False))
    sizes = {each.dim_param: size for each, size in pairs if each.dim_param}
    sized = tuple(sizes.get(each.dim_param, each.dim_value) for each in _dimensions(value))
    return sizes if sized == shape else None


def _agree(stated: Mapping[str, int], solved: Mapping[str, int], what: str) -> None:
    for name, size in solved.items():
        if stated.get(name, size) != size:
            raise InputError(f"{what} makes {name} {size}, but it is given as {stated[name]}")


def _formula(name: str) -> ast.expr | None:
    """Exporters name some dimensions by a formula of others, as in `past_length + 1`."""
    plain = (ast.BinOp, ast.Name, ast.Load, *_ARITHMETIC)
    with contextlib.suppress(SyntaxError, ValueError):
        if len(name) < 200 and isinstance(tree := ast.parse(name, mode="eval").body, ast.BinOp):
            others = (each for each in ast.walk(tree) if not isinstance(each, plain))
            if all(isinstance(e, ast.Constant) and type(e.value) is int for e in others):
                return tree
    return None


def _variables(name: str) -> list[str]:
    formula = _formula(name)
    return [e.id for e in ast.walk(formula) if isinstance(e, ast.Name)] if formula else [name]


def _evaluated(name: str, sizes: Mapping[str, int]) -> int:
    def value(part: ast.expr | None) -> int:
        if isinstance(part, ast.BinOp):
            return int(_ARITHMETIC[type(part.op)](value(part.left), value(part.right)))
        return sizes[part.id] if isinstance(part, ast.Name) else int(ast.literal_eval(part or "0"))

    with contextlib.suppress(ZeroDivisionError):
        if (size := value(_formula(name))) >= 0:
            return size
    raise InputError(f"the dimension {name} comes to no size; give other sizes with --dim")
