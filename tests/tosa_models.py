"""Small TOSA models with random weights."""

from random_tosa import rescale

SAME = {"pad": [1, 1, 1, 1], "stride": [1, 1], "dilation": [1, 1]}
HALVED = {"kernel": [2, 2], "stride": [2, 2], "pad": [0, 0, 0, 0]}


def layer(m, name, x, weights, shape, **window):
    wide = "i32" if x.element == "i8" else x.element
    operands = [x, m.constant(m.array(weights, x.element), x.element)]
    operands.append(m.constant(m.array(shape[-1:], wide, -9, 9), wide))
    window |= {} if m.old else {"acc_type": wide}
    return m.quantised(name, operands, shape, wide, "conv", "input_zp weight_zp", **window)


def mul(m, x, y):
    if m.old:
        return m.op("mul", [x, y], x.shape, x.element, shift="0 : i8")
    return m.op("mul", [x, y, m.constant([0], "i8")], x.shape, x.element)


def averaged(m, x, shape, wide):
    window = HALVED | {"acc_type": wide}
    return m.quantised("avg_pool2d", [x], shape, x.element, "unary", "input_zp output_zp", **window)


def classifier(m):
    x = layer(m, "conv2d", m.input((1, 8, 8, 2), "f32"), (4, 3, 3, 2), (1, 8, 8, 4), **SAME)
    x = m.op("max_pool2d", [m.op("tanh", [x], x.shape, "f32")], (1, 4, 4, 4), "f32", **HALVED)
    x = layer(m, "depthwise_conv2d", x, (3, 3, 4, 1), x.shape, **SAME)
    x = m.sized(
        "reshape", [averaged(m, x, (1, 2, 2, 4), "f32")], (1, 1, 16), {"new_shape": (1, 1, 16)}
    )
    weights = m.constant(m.array((1, 16, 5), "f32") / 32, "f32")
    x = m.quantised("matmul", [x, weights], (1, 1, 5), "f32", "matmul", "a_zp b_zp")
    yield softmax(m, x)


def softmax(m, x):
    row = (*x.shape[:2], 1)
    x = m.op("sub", [x, m.op("reduce_max", [x], row, "f32", axis=2)], x.shape, "f32")
    x = m.op("exp", [x], x.shape, "f32")
    return mul(m, x, m.op("reciprocal", [m.op("reduce_sum", [x], row, "f32", axis=2)], row, "f32"))


def embedding(m):
    x = m.op("gather", [m.input((1, 9, 4), "f32"), m.input((1, 6), "i32", 0, 8)], (1, 6, 4), "f32")
    yield softmax(m, x)
    yield m.op("argmax", [x], (1, 6), "i32", axis=2)
    yield m.op("cast", [x], x.shape, "i8")


def quantised(m):
    x = layer(m, "conv2d", m.input((1, 8, 8, 2), "i8"), (4, 3, 3, 2), (1, 8, 8, 4), **SAME)
    x = m.op(
        "max_pool2d", [rescale(m, x, "i8", True, True, (40, 41))], (1, 4, 4, 4), "i8", **HALVED
    )
    y = layer(m, "depthwise_conv2d", x, (3, 3, 4, 1), x.shape, **SAME)
    x = m.op("add", [y, rescale(m, x, "i32", True, False, (22, 24))], x.shape, "i32")
    x = averaged(m, rescale(m, x, "i8", True, False, (40, 41)), (1, 2, 2, 4), "i32")
    yield x
    yield m.op("table", [x, m.constant(m.array((256,), "i8"), "i8")], x.shape, "i8")


MODELS = [classifier, embedding, quantised]
