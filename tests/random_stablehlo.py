"""StableHLO ops whose attributes are drawn at random. Elements are whole, so any order is exact."""

import numpy as np

DRAWS = {}
ELEMENTS = {"f": "f", "i": "i", "u": "ui"}


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def element_of(array):
    return "i1" if array.dtype == bool else f"{ELEMENTS[array.dtype.kind]}{array.itemsize * 8}"


def type_of(array):
    return tensor(array.shape, element_of(array))


def spelled(value):
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return f"dense<{value.tolist()}> : {tensor(value.shape, 'i64')}"
    if isinstance(value, list | np.ndarray):
        return f"array<i64{': ' * bool(len(value))}{', '.join(str(int(n)) for n in value)}>"
    return str(value).lower() if isinstance(value, bool) else str(value)


def struct(kind, **fields):
    listed = ", ".join(f"{key} = {np.asarray(v, int).tolist()}" for key, v in fields.items())
    return f"#stablehlo.{kind}<{listed}>"


def region(elements, *lines):
    """Its arguments are %a, %b and so on. Each line gives %r0, %r1..., and the last is returned."""
    arguments = ", ".join(f"%{n}: tensor<{e}>" for n, e in zip("abcdef", elements, strict=False))
    body = [f"%r{n} = stablehlo.{line}" for n, line in enumerate(lines[:-1])]
    return "\n".join([f"{{\n^bb0({arguments}):", *body, f"stablehlo.return {lines[-1]}", "}"])


def combining(name, element="f32"):
    scalar = f"tensor<{element}>"
    return region([element] * 2, f"{name} %a, %b : {scalar}", f"%r0 : {scalar}")


def comparing(direction, left="%a", right="%b"):
    return f"compare {direction}, {left}, {right} : (tensor<f32>, tensor<f32>) -> tensor<i1>"


class Function:
    """Grows by an op at a time. Every operand is an argument, and every result is returned."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.lines, self.results = [], [], {}

    def add(self, name, operands, results, *regions, **attributes):
        names = [f"%arg{n}" for n, _ in enumerate(operands, len(self.inputs))]
        given = {f"%v{n}": each for n, each in enumerate(results, len(self.results))}
        self.inputs += operands
        self.results |= given
        self.lines.append(
            f'{", ".join(given)} = "stablehlo.{name}"({", ".join(names)})'
            + (f" ({', '.join(regions)})" if regions else "")
            + f" {{{', '.join(f'{key} = {spelled(v)}' for key, v in attributes.items())}}}"
            + f" : ({', '.join(map(type_of, operands))}) -> ({', '.join(results)})"
        )

    def __str__(self):
        arguments = ", ".join(f"%arg{n}: {type_of(each)}" for n, each in enumerate(self.inputs))
        types = ", ".join(self.results.values())
        end = f"return {', '.join(self.results)} : {types}"
        return "\n".join([f"func.func @main({arguments}) -> ({types}) {{", *self.lines, end, "}"])

    def between(self, low, high, count=None):
        return self.rng.integers(low, np.add(high, 1), count)

    def shape(self, least_rank=1, most_rank=3):
        return self.between(1, 4, self.between(least_rank, most_rank))

    def some(self, items):
        """A subset, in any order."""
        items = self.rng.permutation(items).astype(int).tolist()
        return items[: self.between(0, len(items))]

    def values(self, shape=(), dtype=np.float32, low=-4, high=4):
        return np.asarray(self.between(low, high, tuple(shape))).astype(dtype)

    def index(self, shape=()):
        dtype = self.rng.choice(["int32", "int64", "uint32", "uint64", "int8"])
        # Unlike XLA, the interpreter takes an unsigned index whose top bit is set as negative.
        return self.values(shape, dtype, 0 if dtype[0] == "u" else -1, 4)


def draw(function):
    DRAWS[function.__name__] = function
    return function


def placed(sizes, positions):
    """The shape that has `sizes[n]` at `positions[n]`."""
    return np.array(sizes, int)[np.argsort(positions)]


def windows(f, sizes):
    """Sizes, strides, padding, both dilations, and how many windows there are."""
    rank = len(sizes)
    window, stride, base, dilation = (f.between(1, most, rank) for most in (3, 3, 2, 2))
    padding = f.between(-1, 2, (rank, 2))
    room = (sizes - 1) * base + 1 + padding.sum(1) - ((window - 1) * dilation + 1)
    padding[:, 1] += np.maximum(-room, 0)
    return window, stride, padding, base, dilation, np.maximum(room, 0) // stride + 1


@draw
def movements(f):
    shape = f.shape()
    x, rank = f.values(shape), len(shape)
    order, axis = f.rng.permutation(rank), f.between(0, rank - 1)
    f.add("transpose", [x], [tensor(shape[order])], permutation=order)
    f.add("reverse", [x], [tensor(shape)], dimensions=f.some(rank))
    f.add("reshape", [x], [tensor(shape[order])])
    f.add("iota", [], [tensor(shape, f.rng.choice(["f32", "ui8"]))], iota_dimension=axis)
    wider, to = [*np.where(shape == 1, 3, shape), 2], f.rng.permutation(rank + 1)
    f.add("broadcast_in_dim", [x], [tensor(placed(wider, to))], broadcast_dimensions=to[:-1])
    parts = [x, np.take(-x, [0], axis), x + 1]
    f.add("concatenate", parts, [type_of(np.concatenate(parts, axis))], dimension=axis)
    start, strides = f.between(0, shape - 1), f.between(1, 3, rank)
    limit = f.between(start + 1, shape)
    cut = tensor(-((start - limit) // strides))
    f.add("slice", [x], [cut], start_indices=start, limit_indices=limit, strides=strides)


@draw
def pad(f):
    shape = f.shape()
    low, high, interior = (f.between(least, 2, len(shape)) for least in (-2, -2, 0))
    sizes = low + high + shape + (shape - 1) * interior
    high += np.maximum(1 - sizes, 0)
    edges = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    f.add("pad", [f.values(shape), f.values()], [tensor(np.maximum(sizes, 1))], **edges)


@draw
def dynamic_slices(f):
    shape = f.shape()
    x, sizes = f.values(shape), f.between(1, shape)
    starts = [np.asarray(each) for each in f.values([len(shape)], np.int32, -2, 5)]
    f.add("dynamic_slice", [x, *starts], [tensor(sizes)], slice_sizes=sizes)
    f.add("dynamic_update_slice", [x, f.values(sizes), *starts], [tensor(shape)])


@draw
def dot_general(f):
    batch, summed, *free = (f.shape(0, 2).tolist() for _ in range(4))
    dtype, result = [(np.float32, "f32"), (np.int8, "i32"), (np.int8, "i8")][f.between(0, 2)]
    operands, numbers = [], {}
    for side, own in zip(("lhs", "rhs"), free, strict=True):
        at = f.rng.permutation(len(batch + summed + own))
        at[len(batch + summed) :].sort()
        operands.append(f.values(placed(batch + summed + own, at), dtype, -100, 100))
        numbers[f"{side}_batching_dimensions"] = at[: len(batch)]
        numbers[f"{side}_contracting_dimensions"] = at[len(batch) : len(batch + summed)]
    results = [tensor(batch + free[0] + free[1], result)]
    f.add("dot_general", operands, results, dot_dimension_numbers=struct("dot", **numbers))


@draw
def convolution(f):
    sizes = f.between(1, 5, f.between(1, 2))
    window, stride, padding, base, dilation, counts = windows(f, sizes)
    features, batches = f.rng.permutation([1, f.between(1, 3)])
    batch, taken, given = f.between(1, 2, 3)
    given *= features * batches
    shapes, layouts = [], []
    for letters, shape in [
        ("bf", [batch * batches, taken * features, *sizes]),
        ("io", [taken, given, *window]),
        ("bf", [batch, given, *counts]),
    ]:
        order = f.rng.permutation(len(shape))
        shapes.append(np.array(shape)[order])
        layouts.append(f"[{', '.join(f'{letters}01'[n] for n in order)}]")
    reversal = ", ".join(f.rng.choice(["true", "false"], len(sizes)))
    f.add(
        "convolution",
        [f.values(shapes[0]), f.values(shapes[1])],
        [tensor(shapes[2])],
        dimension_numbers="#stablehlo.conv<{}x{}->{}>".format(*layouts),
        window_strides=stride,
        padding=padding,
        lhs_dilation=base,
        rhs_dilation=dilation,
        window_reversal=f"array<i1: {reversal}>",
        feature_group_count=features,
        batch_group_count=batches,
    )


def reducer(f):
    """A region, and a first value that no order of applying it can tell apart."""
    name, dtype, first = [
        ("add", np.float32, 0),
        ("maximum", np.float32, f.between(-3, 3)),
        ("minimum", np.int32, f.between(-3, 3)),
        ("multiply", np.int32, 1),
        ("xor", np.uint8, 0),
        ("and", np.int32, -1),
        ("or", bool, 0),
    ][f.between(0, 6)]
    first = np.array(first, dtype)
    return combining(name, element_of(first)), first


@draw
def reduce(f):
    shape, (body, first) = f.shape(), reducer(f)
    axes = f.some(len(shape))
    result = tensor(np.delete(shape, axes), element_of(first))
    f.add("reduce", [f.values(shape, first.dtype), first], [result], body, dimensions=axes)


@draw
def reduce_window(f):
    shape, (body, first) = f.shape(), reducer(f)
    window, stride, padding, base, dilation, counts = windows(f, shape)
    f.add(
        "reduce_window",
        [f.values(shape, first.dtype), first],
        [tensor(counts, element_of(first))],
        body,
        window_dimensions=window,
        window_strides=stride,
        padding=padding,
        base_dilations=base,
        window_dilations=dilation,
    )


@draw
def select_and_scatter(f):
    shape = f.shape() + 2
    window, stride = f.between(1, 3, (2, len(shape)))
    padding = f.between(0, np.stack([window - 1] * 2, 1))
    counts = (shape + padding.sum(1) - window) // stride + 1
    f.add(
        "select_and_scatter",
        [f.values(shape), f.values(counts), np.zeros((), np.float32)],
        [tensor(shape)],
        region(["f32"] * 2, comparing(f.rng.choice(["GE", "GT", "LE"])), "%r0 : tensor<i1>"),
        combining(f.rng.choice(["add", "maximum"])),
        window_dimensions=window,
        window_strides=stride,
        padding=padding,
    )


def indexing(f):
    """What gather and scatter share, under gather's names."""
    shape = f.shape(1, 4)
    batching = sorted(f.some(len(shape))[: len(shape) - 1])
    others = [axis for axis in range(len(shape)) if axis not in batching]
    collapsed, mapped = sorted(f.some(others)), f.some(others) or others[:1]
    sizes = f.between(1, shape)
    sizes[batching + collapsed] = 1
    batch = [*shape[batching], *f.shape(0, 2)]
    at = f.rng.permutation(len(batch))
    batch = placed(batch, at)
    vector = f.between(0, len(batch))
    implicit = len(mapped) == 1 and vector == len(batch) and f.between(0, 1)
    indexes = f.index(batch if implicit else np.insert(batch, vector, len(mapped)))
    window = np.delete(sizes, batching + collapsed)
    to = f.rng.permutation(len(window) + len(batch))
    offsets, rest = sorted(to[: len(window)]), sorted(to[len(window) :])
    paired = [axis + (axis >= vector) for axis in at[: len(batching)]]
    numbers = (offsets, collapsed, batching, paired, mapped, vector)
    return shape, indexes, sizes, placed([*window, *batch], offsets + rest), numbers


@draw
def gather(f):
    shape, indexes, sizes, result, numbers = indexing(f)
    keys = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims"
    keys += " start_index_map index_vector_dim"
    named = struct("gather", **dict(zip(keys.split(), numbers, strict=True)))
    operands = [f.values(shape, high=99), indexes]
    f.add("gather", operands, [tensor(result)], dimension_numbers=named, slice_sizes=sizes)


@draw
def scatter(f):
    (shape, indexes, _, updates, numbers), (body, first) = indexing(f), reducer(f)
    keys = "update_window_dims inserted_window_dims input_batching_dims"
    keys += " scatter_indices_batching_dims scatter_dims_to_operand_dims index_vector_dim"
    named = struct("scatter", **dict(zip(keys.split(), numbers, strict=True)))
    operands = [f.values(shape, first.dtype), indexes, f.values(updates, first.dtype)]
    f.add("scatter", operands, [type_of(operands[0])], body, scatter_dimension_numbers=named)


@draw
def sort(f):
    shape = f.shape() + 1
    operands = [f.values(shape, low=-2, high=2), f.values(shape, np.int32, high=99)]
    order = comparing(f.rng.choice(["LT", "GT"]), *f.rng.permutation(["%r0", "%r1"]))
    key = f.rng.choice(["abs", "negate", "convert"])
    keys = [f"{key} {each} : tensor<f32>" for each in ("%a", "%b")]
    body = region(["f32", "f32", "i32", "i32"], *keys, order, "%r2 : tensor<i1>")
    axis = f.between(-len(shape), len(shape) - 1)
    f.add("sort", operands, list(map(type_of, operands)), body, dimension=axis, is_stable=True)


@draw
def map_(f):
    shape = f.shape()
    lines = ("convert %b : (tensor<i32>) -> tensor<f32>", "subtract %a, %r0 : tensor<f32>")
    body = region(["f32", "i32"], *lines, "%r1 : tensor<f32>")
    operands = [f.values(shape), f.values(shape, np.int32)]
    f.add("map", operands, [tensor(shape)], body, dimensions=np.arange(len(shape)))
