"""A whole network, exported by JAX as StableHLO, beside JAX's own compilation of it."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Ratio, require_close

# The image's side, the channels of the stem, and the classes: at full size, and for a quick try.
RESNET = (224, 64, 1000), (32, 4, 10)
# The channels of each residual block, in multiples of the stem's.
WIDTHS = 1, 1, 2, 2, 4, 4, 8, 8


def resnet18(bench: Bench) -> Iterator[Ratio]:
    import jax

    side, channels, classes = bench.size(*RESNET)
    random = np.random.default_rng(0)
    arrays = [random.standard_normal((1, side, side, 3), np.float32)]
    for shape in _weight_shapes(channels, classes):
        arrays.append(random.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32))
    exported = jax.jit(_network).lower(*arrays)
    inputs = {f"arg{number}": array for number, array in enumerate(arrays)}
    ours, actual = bench.ours(exported.as_text(), **inputs)
    compiled, operands = exported.compile(), jax.device_put(arrays)
    theirs, expected = bench.theirs(lambda: compiled(*operands).block_until_ready())
    require_close(actual, expected)
    yield Ratio("ResNet-18", ours, "JAX", theirs, 1.2, cost=True)


def _weight_shapes(channels: int, classes: int) -> Iterator[tuple[int, ...]]:
    yield 7, 7, 3, channels
    for before, after in itertools.pairwise(channels * each for each in (1, *WIDTHS)):
        yield 3, 3, before, after
        yield 3, 3, after, after
        if before != after:
            yield 1, 1, before, after
    yield channels * WIDTHS[-1], classes


def _network(image: Any, *weights: Any) -> Any:
    """ResNet-18 for inference, with no batch normalisation left beside the convolutions."""
    from jax import lax, nn

    remaining = iter(weights)

    def convolved(x: Any, stride: int) -> Any:
        return lax.conv_general_dilated(
            x, next(remaining), (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    x = nn.relu(convolved(image, 2))
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for before, after in itertools.pairwise((1, *WIDTHS)):
        y = convolved(nn.relu(convolved(x, after // before)), 1)
        x = nn.relu(y + (x if before == after else convolved(x, 2)))
    return x.mean((1, 2)) @ next(remaining)
