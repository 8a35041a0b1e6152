"""More JAX programs, which XLA's passes rewrite in ways that move their values.

`python xla_programs.py FOLDER [NAME...]` writes the dump, the inputs and the outputs of each.
"""

import functools
import os
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

import jax_programs
from jax_programs import gradients

PROGRAMS = dict(jax_programs.PROGRAMS)
program = functools.partial(jax_programs.program, among=PROGRAMS)


@program((12,), (12,))
def identities(x, y):
    return x + 0, 0 - x, x * 1, y / 1, x - 0, jnp.abs(x * x), jnp.maximum(x, -jnp.inf)


@program((12,), (12,))
def divisions(x, y):
    z = y * y + 1
    return x / 3, x / z / 7, x / (z / 5), x / jnp.exp(y), x / jnp.sqrt(z), x / lax.rsqrt(z)


@program((12,), (12,))
def powers(x, y):
    z = jnp.abs(x) + 0.5
    return [x**n for n in (0.0, 1.0, 2.0, 3.0, -1.0)], z**0.5, z**-0.5, y / z**1.5, 2.0**y


@program((12,), (12,))
def exponentials(x, y):
    z = jnp.abs(x) + 0.5
    return jnp.exp(x) * jnp.exp(y), jnp.exp(x) / jnp.exp(y), jnp.log(z**y), jnp.log(jnp.sqrt(z))


@program((12,))
def roots(x):
    z = x * x + 1
    return jnp.sqrt(x * x), lax.rsqrt(z) ** 2, lax.rsqrt(1 / z), lax.rsqrt(z**-2.0), 1 / jnp.sqrt(z)


@program((12,), (12,))
def folded_constants(x, y):
    return x + 0.1 + 0.2, x * 0.3 * 7, (x * 3) * (y * 0.7), 1.5 - x + 2, (x - 0.5) * 2 + 1


@program((3, 200), (70, 40))
def long_sums(x, y):
    return x.sum(1), x.var(), y.mean(0), y.max(), jnp.linalg.norm(y), jnp.cumsum(x[0])


@program((4, 6), (6, 4), (4, 4))
def moved_reshapes(x, y, w):
    joined = jnp.concatenate([x, y.T], 1) @ jnp.concatenate([y, x.T])
    return jnp.tanh(x.reshape(24) + y.reshape(24)), (x @ y).T * 0.125, joined, (w @ x).sum(1)


@program((4, 8), (8,), (8,))
def layer_norm(x, scale, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * scale + bias


@program((6, 10), ((6,), 0, 10))
def cross_entropy_gradient(logits, labels):
    return gradients(lambda z: -(nn.one_hot(labels, 10) * nn.log_softmax(z)).sum(1).mean(), logits)


@program((12,), (12,))
def logistic_gradient(x, y):
    return gradients(lambda x, y: (nn.sigmoid(x) * jnp.tanh(y) + jnp.logaddexp(x, y)).sum(), x, y)


@program((4, 6), (4, 6), (4, 6), (4, 6), ((), 1, 50))
def adam_step(w, gradient, mean, root, step):
    gradient = gradient * jnp.minimum(1, 1 / jnp.linalg.norm(gradient))
    mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * root**2 + 0.001 * gradient**2
    update = mean / (1 - 0.9**step) / (jnp.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return w - 1e-3 * (update + 0.01 * w), mean, square


def narrow_layer(narrow, x, w, bias):
    x, w, bias = (each.astype(narrow) for each in (x, w, bias))
    y = nn.gelu(x @ w + bias) * 0.3
    return nn.softmax(y).astype(jnp.float32), (y * y - bias).sum(0).astype(jnp.float32)


@program((4, 8), (8, 6), (6,))
def bf16_layer(x, w, bias):
    return narrow_layer(jnp.bfloat16, x, w, bias)


@program((4, 8), (8, 6), (6,))
def f16_layer(x, w, bias):
    return narrow_layer(jnp.float16, x, w, bias)


@program((4, 8), (8, 6))
def mixed_precision_gradient(x, w):
    def loss(x, w):
        y = jnp.tanh(x.astype(jnp.bfloat16) @ w.astype(jnp.bfloat16))
        return (y.astype(jnp.float32) ** 2).mean()

    return gradients(loss, x, w)


@program((16,), (16,))
def fp8_arithmetic(x, y):
    pairs = [(x.astype(t), y.astype(t)) for t in (jnp.float8_e4m3fn, jnp.float8_e5m2)]
    return [(a * b + a).astype(jnp.float32) for a, b in pairs]


@program((16,))
def round_trips(x):
    narrow = (jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn)
    return [x.astype(each).astype(jnp.float32) * 2 for each in narrow]


@program((3, 64), (64, 5))
def mxfp4_product(x, w):
    blocks = x.reshape(3, 2, 32)
    scales = (abs(blocks).max(-1, keepdims=True) / 4).astype(jnp.float8_e8m0fnu)
    codes = (blocks / scales.astype(jnp.float32)).astype(jnp.float4_e2m1fn)
    codes, scales = lax.optimization_barrier((codes, scales))
    return (codes.astype(jnp.float32) * scales.astype(jnp.float32)).reshape(3, 64) @ w


@program((3, 3), ((3, 3), -99, 99))
def four_bits(x, n):
    """The barriers keep XLA from simplifying the narrow formats away."""
    a, b = lax.optimization_barrier((x.astype(jnp.float4_e2m1fn), n.astype(jnp.int4)))
    a = (a + a * np.array([[0.5, -6, 3]], jnp.float4_e2m1fn)).T
    b = (b * np.array([[1, -8, 7]], jnp.int4)).T
    a, b, c = lax.optimization_barrier((a, b, (x * 9).astype(jnp.uint4)))
    joined = lax.bitcast_convert_type(b[:, :2], jnp.uint8)
    parted = lax.bitcast_convert_type(n.astype(jnp.uint8), jnp.float4_e2m1fn)
    return [each.astype(jnp.float32) for each in (a, b, c, joined, parted)]


@program(((12,), -99, 99))
def integer_constants(n):
    return n // 8, n % 4, n // 7, n.astype(jnp.uint32) % 16, (n + 3) * 5 - 15, n * 0, (n < n + 1)


@program((4,))
def newton(x):
    """It never ends on large values."""
    far = lambda y: jnp.abs(y * y - x * x - 1).max() > 1e-2  # noqa: E731
    return lax.while_loop(far, lambda y: (y + (x * x + 1) / y) / 2, jnp.ones(4))


@program((3,))
def converging(x):
    """Rounding decides how many trips it makes."""
    step = lambda s: ((s[0] + (x * x + 1) / s[0]) / 2, s[0])  # noqa: E731
    far = lambda s: jnp.abs(s[0] - s[1]).max() / 3 > 1e-7  # noqa: E731
    return lax.while_loop(far, step, (jnp.ones(3), jnp.zeros(3)))[0]


@program((4, 4))
def rotary(x):
    angles = jnp.arange(4.0)[:, None] / 100.0 ** (jnp.arange(4.0) / 4)
    return x * jnp.cos(angles) + x[:, ::-1] * jnp.sin(angles), jnp.linspace(0, 1, 7)


@program((12,))
def fake_quantised(x):
    return jnp.round(x / 0.1) * 0.1, jnp.floor(x / 3), (x / 7 > 0.5), (x / 0.3).astype(jnp.int32)


@program((3, 40))
def bf16_norm(x):
    x = x.astype(jnp.bfloat16)
    y = x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
    return y.astype(jnp.float32), jnp.cumsum(x[:, :8] / 3, 1).astype(jnp.float32)


@program((12,))
def f16_scaling(x):
    x = x.astype(jnp.float16)
    return [each.astype(jnp.float32) for each in (x * 300 / 700, x / 1000 / 3, x + 1 + 0.01)]


def dump(folder, names):
    """XLA reads its flags once, so each program's files are moved aside when it has run."""
    fresh = folder / "fresh"
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={fresh} --xla_dump_hlo_pass_re=.*"
    for name in names:
        function, arguments = PROGRAMS[name]
        inputs = jax_programs.drawn(arguments)
        outputs = jax.tree.leaves(jax.jit(function, keep_unused=True)(*inputs))
        np.savez(folder / f"{name}.inputs.npz", *inputs)
        np.savez(folder / f"{name}.outputs.npz", *outputs)
        (folder / name).mkdir()
        for path in fresh.glob(f"*.jit_{name}*"):
            path.rename(folder / name / path.name)


if __name__ == "__main__":
    dump(Path(sys.argv[1]), sys.argv[2:] or PROGRAMS)
