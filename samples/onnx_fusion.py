"""A layer before and after two fusions, of which the second is wrong.

The layer adds its epsilon to the deviation, whereas LayerNormalization adds it to the variance.
"""

from pathlib import Path

import numpy as np
import onnx

EXPORTED = """
    product = MatMul(x, w)
    hidden = Add(product, b)
    active = Relu(hidden)
    mean = ReduceMean<axes = [-1]>(active)
    centred = Sub(active, mean)
    square = Mul(centred, centred)
    variance = ReduceMean<axes = [-1]>(square)
    deviation = Sqrt(variance)
    epsilon = Constant<value = float {0.001}>()
    divisor = Add(deviation, epsilon)
    unit = Div(centred, divisor)
    normed = Mul(unit, gain)
    y = Add(normed, x)
"""
FUSED = """
    hidden = Gemm(x, w, b)
    active = Relu(hidden)
    normed = LayerNormalization<epsilon = 0.001>(active, gain)
    y = Add(normed, x)
"""


def save(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    random = np.random.RandomState(0)
    weights = {
        "w": random.uniform(-0.5, 0.5, (16, 16)),
        "b": random.uniform(-0.5, 0.5, 16),
        "gain": random.uniform(0.5, 1.5, 16),
    }
    for name, nodes in (("0-exported", EXPORTED), ("1-fused", FUSED)):
        model = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["" : 17]>'
            f"layer (float[4, 16] x) => (float[4, 16] y) {{{nodes}}}"
        )
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(array.astype(np.float32), name)
            for name, array in weights.items()
        )
        onnx.save(model, folder / f"{name}.onnx")


if __name__ == "__main__":
    save(Path(__file__).with_suffix(""))
