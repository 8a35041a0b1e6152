"""TOSA ops with random attributes and defined inputs, in the spelling of 1.0 or of MLIR 19."""

import math
from typing import NamedTuple

import numpy as np

FLOATS = {"f16": np.float16, "f32": np.float32}
OLD_NAMES = {"intdiv": "int_div", "reduce_product": "reduce_prod"}


class Value(NamedTuple):
    name: str
    shape: tuple
    element: str

    @property
    def type(self):
        if self.element == "shape":
            return f"!tosa.shape<{self.shape[0]}>"
        return f"tensor<{''.join(f'{n}x' for n in self.shape)}{self.element}>"


def dense(array, element):
    if element in FLOATS:
        return f'dense<"0x{array.astype(FLOATS[element]).tobytes().hex()}">'
    return f"dense<{str(array.tolist()).lower()}>"


def spelled(value):
    if isinstance(value, list | tuple):
        return f"array<i64: {', '.join(map(str, value))}>"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value} : i32" if isinstance(value, int) else value


def limits(element):
    bits = int(element[1:])
    return -(1 << bits - 1), (1 << bits - 1) - 1


class Model:
    """A function in the making. Its inputs come with their arrays."""

    def __init__(self, seed, old=False):
        self.random, self.old = np.random.default_rng(seed), old
        self.inputs, self.lines, self.outputs = {}, [], []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high, count=None):
        return self.random.integers(low, high, count, endpoint=True).tolist()

    def shape(self, rank=None):
        return tuple(self.between(1, 4, rank or self.between(1, 3)))

    def array(self, shape, element, low=None, high=None):
        """Floats are quarters, so that sums are exact and there are ties."""
        if element == "i1":
            return self.random.random(shape) < 0.5
        if element in FLOATS:
            quarters = self.between(*((-12, 12) if low is None else (4 * low, 4 * high)), shape)
            return np.array(quarters, FLOATS[element]) / 4
        ends = limits(element) if low is None else (low, high)
        values = np.array(self.between(*ends, shape))
        values = np.where(self.random.random(shape) < 0.2, self.random.choice(ends, shape), values)
        return values.astype("int64" if element == "i48" else f"int{element[1:]}")

    def given(self, array, element):
        value = Value(f"%arg{len(self.inputs)}", array.shape, element)
        self.inputs[value] = array
        return value

    def input(self, shape, element, low=None, high=None, nans=False):
        array = self.array(shape, element, low, high)
        if nans and element in FLOATS and not self.old:
            array[self.random.random(shape) < 0.3] = np.nan
        return self.given(array, element)

    def op(self, name, operands, shape, element, **attributes):
        result = Value(f"%{len(self.lines)}", tuple(shape), element)
        name = OLD_NAMES.get(name, name) if self.old else name
        names, types = (", ".join(getattr(e, part) for e in operands) for part in ("name", "type"))
        written = ", ".join(f"{key} = {spelled(value)}" for key, value in attributes.items())
        self.lines.append(
            f'{result.name} = "tosa.{name}"({names}) {{{written}}} : ({types}) -> {result.type}'
        )
        return result

    def constant(self, values, element):
        array = np.asarray(values)
        text = f"{dense(array, element)} : {Value('', array.shape, element).type}"
        key = "value" if self.old else "values"
        return self.op("const", [], array.shape, element, **{key: text})

    def sizes(self, values):
        text = f"dense<{list(values)}> : tensor<{len(values)}xindex>"
        return self.op("const_shape", [], [len(values)], "shape", values=text)

    def sized(self, name, operands, shape, sizes, element=None, **attributes):
        """An op whose `sizes` were attributes, and are now operands."""
        element = element or operands[0].element
        if self.old:
            return self.op(name, operands, shape, element, **sizes, **attributes)
        operands = [*operands, *map(self.sizes, sizes.values())]
        return self.op(name, operands, shape, element, **attributes)

    def quantised(self, name, operands, shape, element, kind, points, **attributes):
        """An op whose zero `points` were an attribute, and are now operands."""
        narrow = operands[0].element
        zeros = {key: self.between(-128, 127) if narrow == "i8" else 0 for key in points.split()}
        if not self.old:
            operands = [*operands, *(self.constant([each], narrow) for each in zeros.values())]
        elif narrow == "i8":
            listed = ", ".join(f"{key} = {value}" for key, value in zeros.items())
            attributes["quantization_info"] = f"#tosa.{kind}_quant<{listed}>"
        return self.op(name, operands, shape, element, **attributes)

    def nan_mode(self):
        mode = self.pick("PROPAGATE", "IGNORE")
        return {} if self.old else {"nan_mode": f"#tosa.nan_mode<{mode}>"}

    def rounding(self, twice):
        if self.old:
            return {"double_round": twice}
        return {"rounding_mode": f"#tosa.rounding_mode<{'DOUBLE' if twice else 'SINGLE'}_ROUND>"}

    def broadcastable(self, count):
        shape = self.shape()
        shapes = [shape, *(tuple(self.pick(n, n, 1) for n in shape) for _ in range(count - 1))]
        return shape, [shapes[at] for at in self.random.permutation(count)]

    def function(self):
        arguments = ", ".join(f"{each.name}: {each.type}" for each in self.inputs)
        names = ", ".join(each.name for each in self.outputs)
        types = ", ".join(each.type for each in self.outputs)
        body = "\n  ".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @model({arguments}) -> ({types}) {{\n  {body}\n}}\n"


def unary(m):
    for names, element, *ends in [
        ("abs ceil floor exp sin cos tanh erf sigmoid identity", "f32"),
        ("log rsqrt reciprocal", "f32", 1, 9),
        ("abs", "i32", -99, 99),
        ("bitwise_not", m.pick("i8", "i16", "i32")),
        ("clz", "i32", -1, 1 << m.between(1, 30)),
        ("logical_not", "i1"),
    ]:
        x = m.input(m.shape(), element, *ends)
        yield from (m.op(name, [x], x.shape, element) for name in names.split())
    for element, *ends in [("f32",), ("i8",), ("i32", -99, 99)]:
        x = m.input((9,), element, *ends)
        yield m.quantised("negate", [x], x.shape, element, "unary", "input_zp output_zp")


def binary(m):
    integer = m.pick("i8", "i16", "i32")
    for names, element, first, second in [
        ("add sub equal greater greater_equal", "f32", (-1, 1), (-1, 1)),
        ("add sub equal greater greater_equal maximum minimum", "i32", (-3, 3), (-3, 3)),
        ("pow", "f32", (1, 4), (-2, 2)),
        ("intdiv", "i32", (-99, 99), m.pick((1, 9), (-9, -1))),
        ("bitwise_and bitwise_or bitwise_xor", integer, (), ()),
        ("logical_left_shift logical_right_shift", integer, (), (0, int(integer[1:]) - 1)),
        ("logical_and logical_or logical_xor", "i1", (), ()),
    ]:
        shape, (left, right) = m.broadcastable(2)
        pair = [m.input(left, element, *first), m.input(right, element, *second)]
        for name in names.split():
            yield m.op(name, pair, shape, "i1" if name.startswith(("eq", "gr")) else element)
    pair = [m.input((12,), integer), m.input((12,), integer, 0, int(integer[1:]) - 1)]
    yield m.op("arithmetic_right_shift", pair, (12,), integer, round=m.pick(True, True, False))
    shape, (picker, *both) = m.broadcastable(3)
    operands = [m.input(picker, "i1"), *(m.input(each, "f32") for each in both)]
    yield m.op("select", operands, shape, "f32")


def extremes(m):
    shape, shapes = m.broadcastable(2)
    pair = [m.input(each, "f32", nans=True) for each in shapes]
    yield from (m.op(name, pair, shape, "f32", **m.nan_mode()) for name in ("maximum", "minimum"))
    for element in "f32", "i8":
        x, (low, high) = m.input((12,), element, -9, 9, nans=True), sorted(m.between(-5, 5, 2))
        point = ".0" * (element == "f32")
        ends = {"min_val": f"{low}{point} : {element}", "max_val": f"{high}{point} : {element}"}
        if m.old:
            ends = {"min_int": f"{low} : i64", "max_int": f"{high} : i64"}
            ends |= {"min_fp": f"{low}.0 : f32", "max_fp": f"{high}.0 : f32"}
        yield m.op("clamp", [x], x.shape, element, **ends, **m.nan_mode())


def products(m):
    for element, shift in ("f32", 0), ("i8", 0), ("i16", 0), ("i32", 0), ("i32", m.between(31, 40)):
        shape, shapes = m.broadcastable(2)
        pair = [m.input(each, element, *(-(1 << 30), 1 << 30) * bool(shift)) for each in shapes]
        wide = "f32" if element == "f32" else "i32"
        if m.old:
            yield m.op("mul", pair, shape, wide, shift=f"{shift} : i8")
        else:
            yield m.op("mul", [*pair, m.constant([shift], "i8")], shape, wide)


def casts(m):
    elements = "i1", "i8", "i16", "i32", "f16", "f32"
    for source in elements:
        x = m.input((8,), source)
        if source in FLOATS:
            x = m.given(
                np.array([0, 0.5, -1.5, 2.5, 127.5, -200, 4e4, np.inf], FLOATS[source]), source
            )
        yield from (m.op("cast", [x], x.shape, each) for each in elements if each != source)


def movements(m):
    element = m.pick("f32", "i8", "i32")
    x = m.input(m.shape(3), element)
    axis, order = m.between(0, 2), m.random.permutation(3).tolist()
    yield m.op("reverse", [x], x.shape, element, axis=axis)
    turned = [x.shape[each] for each in order]
    if m.old:
        yield m.op("transpose", [x, m.constant(order, "i32")], turned, element)
    else:
        yield m.op("transpose", [x], turned, element, perms=f"array<i32: {str(order)[1:-1]}>")
    flat = [turned[0], turned[1] * turned[2]]
    yield m.sized("reshape", [x], flat, {"new_shape": m.pick(flat, [flat[0], -1])})
    start = [m.between(0, n - 1) for n in x.shape]
    size = [m.between(1, n - at) for n, at in zip(x.shape, start, strict=True)]
    yield m.sized("slice", [x], size, {"start": start, "size": size})
    times = m.between(1, 3, 3)
    yield m.sized("tile", [x], np.multiply(x.shape, times), {"multiples": times})
    other = m.input([m.between(1, 3) if d == axis else n for d, n in enumerate(x.shape)], element)
    joined = [2 * n + other.shape[d] if d == axis else n for d, n in enumerate(x.shape)]
    yield m.op("concat", [x, other, x], joined, element, axis=axis)
    margins = np.reshape(m.between(0, 2, 6), (3, 2))
    padding = m.constant(margins, "i32") if m.old else m.sizes(margins.ravel().tolist())
    operands = [x, padding, m.constant(7 if m.old else [7], element)]
    point = {"quantization_info": "#tosa.pad_quant<input_zp = 5>"} if element == "i8" else {}
    yield m.op("pad", operands, x.shape + margins.sum(1), element)
    if m.old:
        yield m.op("pad", operands[:2], x.shape + margins.sum(1), element, **point)


def reductions(m):
    for names, element, *ends in [
        ("reduce_sum reduce_product", "f32"),
        ("reduce_sum", "i32", -999, 999),
        ("reduce_all reduce_any", "i1"),
        ("reduce_max reduce_min argmax", "f32", -1, 1),
        ("reduce_max reduce_min argmax", "i8"),
    ]:
        compares = "max" in names
        x = m.input(m.shape(3), element, *ends, nans=compares)
        for name in names.split():
            axis, mode = m.between(0, 2), m.nan_mode() if compares else {}
            kept, result = ((), "i32") if name == "argmax" else ((1,), element)
            shape = x.shape[:axis] + kept + x.shape[axis + 1 :]
            yield m.op(name, [x], shape, result, axis=axis, **mode)


def matmuls(m):
    for element, wide in ("f32", "f32"), ("i8", "i32"), ("f16", "f32"):
        n, h, c, w = m.shape(4)
        pair = [m.input((n, h, c), element), m.input((n, c, w), element)]
        yield m.quantised("matmul", pair, (n, h, w), wide, "matmul", "a_zp b_zp")
        if m.old:
            operands = [m.input(each, element) for each in ((h, c), (w, c))]
            operands.append(m.input((w,), wide, -99, 99))
            yield m.quantised(
                "fully_connected", operands, (h, w), wide, "conv", "input_zp weight_zp"
            )


def windows(m, rank, dilates=True):
    """Sizes that the strides divide exactly, and padding that is less than the kernel."""
    kernel, stride, steps = (m.between(1, 3, rank) for _ in range(3))
    dilation = m.between(1, 1 + dilates, rank)
    pad = [m.between(0, k - 1) for k in kernel for _ in "ab"]
    covered = np.subtract(steps, 1) * stride + np.subtract(kernel, 1) * dilation + 1
    sizes = (covered - np.reshape(pad, (rank, 2)).sum(1)).tolist()
    if min(sizes) < 1:
        return windows(m, rank, dilates)
    window = {"pad": pad, "stride": stride} | ({"dilation": dilation} if dilates else {})
    return sizes, kernel, steps, window


def convolution(m, name, element, image, weights, result, **attributes):
    wide = "i32" if element == "i8" else element
    bias = m.input((result[-1] if m.old else m.pick(1, result[-1], result[-1]),), wide, -99, 99)
    operands = [m.input(image, element), m.input(weights, element), bias]
    attributes |= {"out_shape": result} if m.old and "transpose" in name else {}
    attributes |= {} if m.old else {"acc_type": wide}
    return m.quantised(name, operands, result, wide, "conv", "input_zp weight_zp", **attributes)


def convolutions(m):
    for element in "f32", "i8":
        n, c, f = m.between(1, 3, 3)
        for name, rank in ("conv2d", 2), ("conv3d", 3), ("depthwise_conv2d", 2):
            sizes, kernel, steps, window = windows(m, rank)
            weights, features = (
                ((*kernel, c, f), c * f) if "depth" in name else ((f, *kernel, c), f)
            )
            shapes = (n, *sizes, c), weights, (n, *steps, features)
            yield convolution(m, name, element, *shapes, **window)
        sizes, kernel, stride = m.between(2, 3, 2), m.between(1, 3, 2), m.between(1, 3, 2)
        pad = [m.between(1 - min(k, 2), 1) for k in kernel for _ in "ab"]
        grown = np.subtract(sizes, 1) * stride + kernel + np.reshape(pad, (2, 2)).sum(1)
        shapes = (n, *sizes, c), (f, *kernel, c), (n, *grown.tolist(), f)
        yield convolution(m, "transpose_conv2d", element, *shapes, out_pad=pad, stride=stride)


def pools(m):
    for element in "f32", "i8", "i16":
        sizes, kernel, steps, window = windows(m, 2, dilates=False)
        x, shape = m.input((2, *sizes, 2), element), (2, *steps, 2)
        yield m.op("max_pool2d", [x], shape, element, kernel=kernel, **window, **m.nan_mode())
        window |= {"kernel": kernel, "acc_type": "f32" if element == "f32" else "i32"}
        yield m.quantised(
            "avg_pool2d", [x], shape, element, "unary", "input_zp output_zp", **window
        )


def lookups(m):
    element, (n, w, c) = m.pick("f32", "i8"), m.shape(3)
    values = m.input((n, w + 2, c), element)
    yield m.op("gather", [values, m.input((n, w), "i32", 0, w + 1)], (n, w, c), element)
    distinct = np.array([m.random.permutation(w + 2)[:w] for _ in range(n)], np.int32)
    operands = [values, m.given(distinct, "i32"), m.input((n, w, c), element)]
    yield m.op("scatter", operands, values.shape, element)
    yield m.op("table", [m.input((3, 7), "i8"), m.input((256,), "i8")], (3, 7), "i8")
    yield m.op("table", [m.input((21,), "i16"), m.input((513,), "i16", -9999, 9999)], (21,), "i32")


def resizes(m):
    for element in "f32", "i8":
        for mode in "NEAREST_NEIGHBOR", "BILINEAR":
            sizes, scale, offset, border, resized = m.between(2, 4, 2), [], [], [], []
            for size in sizes:
                n, d = m.between(2, 6), m.between(1, 3)
                # Left of the first pixel, MLIR's lowering extrapolates integers.
                least = 0 if (element, mode) == ("i8", "BILINEAR") else -n
                scale, offset = [*scale, n, d], [*offset, m.between(least, n - 1)]
                reach = (size - 1) * n - offset[-1]
                border.append(m.pick(*(b for b in range(-1, n) if (reach + b) % d == 0)))
                resized.append((reach + border[-1]) // d + 1)
            yield m.sized(
                "resize",
                [m.input((2, *sizes, 2), element)],
                (2, *resized, 2),
                {"scale": scale, "offset": offset, "border": border},
                "i32" if (element, mode) == ("i8", "BILINEAR") else element,
                mode=f'"{mode}"' if m.old else f"#tosa.resize_mode<{mode}>",
            )


def rescale(m, x, target, scale32, per_channel, shifts, unsigned=(False, False)):
    count, bits = x.shape[-1] if per_channel else 1, 32 if scale32 else 16
    multiplier, shift = (
        m.between(1 << bits - 2, (1 << bits - 1) - 1, count),
        m.between(*shifts, count),
    )
    zeros = [m.between(-128, 127) if each == "i8" else 0 for each in (x.element, target)]
    attributes = {"scale32": scale32, "per_channel": per_channel}
    attributes |= m.rounding(scale32 and m.pick(True, True, False))
    if m.old:
        attributes |= {"input_zp": zeros[0], "output_zp": zeros[1]}
        attributes["multiplier"] = f"array<i32: {str(multiplier)[1:-1]}>"
        attributes["shift"] = f"array<i8: {str(shift)[1:-1]}>"
        return m.op("rescale", [x], x.shape, target, **attributes)
    attributes |= {"input_unsigned": unsigned[0], "output_unsigned": unsigned[1]}
    operands = [x, m.constant(multiplier, f"i{bits}"), m.constant(shift, "i8")]
    operands += [m.constant(zeros[:1], x.element), m.constant(zeros[1:], target)]
    return m.op("rescale", operands, x.shape, target, **attributes)


def rescales(m):
    for source, target, unsigned in [
        ("i32", "i8", (False, False)),
        ("i32", "i32", (False, False)),
        ("i8", "i32", (False, False)),
        ("i16", "i16", (False, False)),
        ("i8", "i8", m.pick((True, False), (False, True))),
        ("i8", "i16", (True, False)),
        ("i16", "i8", (False, True)),
    ]:
        for scale32 in True, False:
            x = m.input((8, 3), source, *(-9999, 9999) * (source == "i32"))
            least = 31 if scale32 else 17
            yield rescale(m, x, target, scale32, m.pick(True, False), (least, least + 6), unsigned)


def control(m):
    x, trips = m.input((3,), "f32"), m.input((), "i32", 0, 5)
    zero, one = m.constant(0, "i32"), m.constant(1, "i32")
    test = m.op("greater", [trips, m.constant(2, "i32")], (), "i1")
    n, t, i, b = len(m.lines), x.type, trips.type, test.type
    header = f"^bb0(%x: {t}, %i: {i}):"
    m.lines.append(f"""%{n}:2 = "tosa.while_loop"({x.name}, {zero.name}) ({{ {header}
    %more = tosa.greater {trips.name}, %i : ({i}, {i}) -> {b}
    tosa.yield %more : {b}
  }}, {{ {header}
    %sum = tosa.add %x, {x.name} : ({t}, {t}) -> {t}
    %next = tosa.add %i, {one.name} : ({i}, {i}) -> {i}
    tosa.yield %sum, %next : {t}, {i}
  }}) : ({t}, {i}) -> ({t}, {i})""")
    yield Value(f"%{n}#0", x.shape, "f32")
    # MLIR 19 prints no arguments for a branch, so there it takes its values from outside.
    passed, passed_type, header, own = (
        ("", "", "", x.name) if m.old else (f", {x.name}", f", {t}", f"^bb0(%x: {t}):", "%x")
    )
    m.lines.append(f"""%{n + 1} = "tosa.cond_if"({test.name}{passed}) ({{ {header}
    %then = tosa.floor {own} : ({t}) -> {t}
    tosa.yield %then : {t}
  }}, {{ {header}
    %else = tosa.sub {own}, %{n}#0 : ({t}, {t}) -> {t}
    tosa.yield %else : {t}
  }}) : ({b}{passed_type}) -> {t}""")
    yield Value(f"%{n + 1}", x.shape, "f32")


FAMILIES = [
    unary, binary, extremes, products, casts, movements, reductions, matmuls, convolutions, pools,
    lookups, resizes, rescales, control,
]  # fmt: skip


def drawn(families, seed, old=False):
    model = Model(seed, old)
    model.outputs = [value for family in families for value in family(model)]
    return model


def printing_main(model):
    """Calls the model on its inputs, and prints the bits of each element of each output."""
    lines = [
        f"{v.name} = arith.constant {dense(a, v.element)} : {v.type}"
        for v, a in model.inputs.items()
    ]
    names, types = (", ".join(getattr(e, part) for e in model.inputs) for part in ("name", "type"))
    results = ", ".join(each.type for each in model.outputs)
    lines.append(f"%r:{len(model.outputs)} = call @model({names}) : ({types}) -> ({results})")
    lines += [f"%c{n} = arith.constant {n} : index" for n in (0, 1)]
    for n, (_, shape, element) in enumerate(model.outputs):
        count, bits = math.prod(shape), f"i{element[1:]}"
        flat = f"tensor<{count}x{element}>"
        lines.append(f"""%flat{n} = tensor.collapse_shape %r#{n} [{list(range(len(shape)))}]
            : {model.outputs[n].type} into {flat}
          %count{n} = arith.constant {count} : index
          scf.for %at = %c0 to %count{n} step %c1 {{
            %element = tensor.extract %flat{n}[%at] : {flat}
            %bits = arith.bitcast %element : {element} to {bits}
            %wide = arith.extsi %bits : {bits} to i64
            vector.print %wide : i64
          }}""")
    return "func.func @main() {\n" + "\n".join(lines) + "\nreturn\n}\n"


def printed_outputs(model, printed):
    ends = np.cumsum([math.prod(each.shape) for each in model.outputs])
    *parts, _ = np.split(np.array(printed.split(), np.int64), ends)
    for part, (_, _, element) in zip(parts, model.outputs, strict=True):
        if element in FLOATS:
            yield part.astype(f"int{element[1:]}").view(FLOATS[element])
        else:
            yield part != 0 if element == "i1" else part
