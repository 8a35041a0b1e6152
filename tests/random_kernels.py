"""Seeded random kernels, as `.kd` text or as programs. Every read stays within its padding."""

import itertools
import random
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.evaluate.arrays import encode
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir.program import Constant

FLOATS = ("f32", "f64")
INTEGERS = ("i8", "i32", "i64", "u8", "u32")
EXTENTS = (1, 2, 3, 4, 5, 7, 9)
FLOAT_FORMS = (
    "exp(min({}, 3))", "log(abs({}) + 1)", "sqrt(abs({}))", "tanh({})", "sin({})", "cos({})",
    "erf({})", "floor({})", "round({})", "prelu({})", "({} / (abs({}) + 1))", "fma({}, {}, {})",
    "fmax({}, {})", "({} * 0.375)",
)  # fmt: skip
INTEGER_FORMS = ("({} // {})", "({} % {})", "({} / 3)", "({} ^ {})", "({} >> {})", "({} << 2)")
COMMON_FORMS = (
    "({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})", "abs({})", "(-{})",
    "relu({})", "({} if {} < {} else {})",
)  # fmt: skip


def random_index(rng, names, depth=2):
    """Index arithmetic that is both Python and `.kd`."""
    if not names:
        return str(rng.randint(-2, 3))
    if depth == 0:
        return rng.choice(names)
    left, right = (random_index(rng, names, rng.randrange(depth)) for _ in range(2))
    small, divisor = rng.randint(-4, 6), rng.choice((1, 2, 3, 4, 6, 8, -3))
    return rng.choice(
        [
            f"({left} + {small})",
            f"({left} - {right})",
            f"({small}*{left} + {right})",
            f"(({left} - {small})//{divisor})",
            f"(({small}*{left} + {right})//{divisor})",
            f"(({left} - {right})%{divisor})",
            f"({divisor}*({left}//{divisor}) + {left}%{divisor})",
            f"{rng.choice(('min', 'max'))}({left}, {right} + {small})",
            f"abs({left} - {small})",
            f"({left}*{right})",
            f"({left}//(abs({right}) + 1))",
        ]
    )


def index_values(index, scope):
    """Its value at every point of `scope`, which maps names to ranges, by Python's arithmetic."""
    function = eval(f"lambda {', '.join(scope)}: {index}")
    return [function(*point) for point in itertools.product(*scope.values())]


@dataclass
class Tensor:
    name: str
    type: str
    axes: list[range]


class Generator:
    def __init__(self, seed, types):
        self.rng, self.types = random.Random(seed), types
        self.type = self.rng.choice(types)
        self.tensors, self.lines = [], []

    def kernel(self):
        rng = self.rng
        for name in "ABC"[: rng.randint(1, 3)]:
            shape = rng.choices(EXTENTS, k=rng.choice((0, 1, 2, 2, 3)))
            element = self.type if rng.random() < 0.8 else rng.choice(self.types)
            self.tensors.append(Tensor(name, element, [range(n) for n in shape]))
            self.lines.append(f"{name}: {element}[{commas(shape)}]")
        for number in range(rng.randint(1, 4)):
            self.define(f"T{number}")
        outputs = [self.tensors[-1], *rng.choices(self.tensors, k=rng.choice((0, 0, 1, 2)))]
        return "\n".join([*self.lines, f"return {commas(each.name for each in outputs)}", ""])

    def define(self, name):
        scope = {axis: self.span() for axis in "ijl"[: self.rng.choice((0, 1, 2, 2, 3))]}
        body = self.value(scope, self.rng.choice((0, 1, 2, 3)))
        axes = commas(f"{axis}:{span.start}:{span.stop}" for axis, span in scope.items())
        self.lines.append(f"{name}[{axes}] = {body}")
        self.tensors.append(Tensor(name, self.type, list(scope.values())))

    def span(self):
        start = self.rng.choice((0, 0, 0, -2, 1, 3))
        return range(start, start + self.rng.choice(EXTENTS))

    def value(self, scope, depth):
        rng = self.rng
        if depth == 0:
            return self.read(scope)
        choice = rng.random()
        if choice < 0.35 and len(scope) < 4:
            name, span = f"k{len(scope)}", self.span()
            kind = rng.choice(("sum", "sum", "max", "min", "prod"))
            body = self.value(scope | {name: span}, depth - 1)
            return f"{kind}({body} for {name} in range({span.start}, {span.stop}))"
        if choice < 0.5 and scope:
            test = f"{random_index(rng, list(scope))} {rng.choice(('<', '>=', '=='))} 1"
            return f"({self.value(scope, depth - 1)} if {test} else {self.read(scope)})"
        form = rng.choice(COMMON_FORMS + (FLOAT_FORMS if self.type in FLOATS else INTEGER_FORMS))
        return form.format(*(self.value(scope, depth - 1) for _ in range(form.count("{}"))))

    def read(self, scope):
        rng = self.rng
        tensor = rng.choice([*self.tensors, self.tensors[-1]])
        indexes, margins = [], []
        for axis in tensor.axes:
            index = random_index(rng, list(scope), rng.choice((0, 0, 1, 2)))
            if rng.random() < 0.4:
                index = f"{index}%{len(axis)} + {axis.start}"
            values = index_values(index, scope)
            indexes.append(index)
            margins.append(max(0, axis[0] - min(values), max(values) - axis[-1]))
        padding = f".pad({commas(margins)})" if any(margins) else ""
        element = f"{tensor.name}{padding}[{commas(indexes)}]"
        return element if tensor.type == self.type else f"{self.type}({element})"


def commas(items):
    return ", ".join(map(str, items)) or "()"


def random_kernel(seed, types=FLOATS * 3 + INTEGERS):
    return Generator(seed, types).kernel()


def random_program(seed, types=FLOATS * 3 + INTEGERS):
    return program_of(random_kernel(seed, types))


def program_of(text):
    return parse(text).stages[0].program


def with_constants(program, *names):
    """Those inputs become weights of small integers, which `.kd` has no way to write."""
    draw = np.random.default_rng(0)

    def fixed(tensor):
        array = encode(draw.integers(-3, 4, tensor.shape), tensor.type)
        return Constant(tensor.name, tensor.type, tensor.axes, array, origin=tensor.origin)

    inputs = [each for each in program.inputs if each.name not in names]
    weights = [fixed(program[name]) for name in names]
    return replace(program, tensors=(*inputs, *weights, *program.definitions))
