"""The JAX programs whose HLO is mutated, each with the types of its arguments."""

import jax
import jax.numpy as jnp
from jax import lax, nn


def norm(x, gain):
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain


def causal(q, k):
    return nn.softmax(jnp.where(jnp.tri(4, dtype=bool), q @ k.T / 3, -jnp.inf))


def pooling(x, w):
    y = lax.conv_general_dilated(x, w, (1,), "SAME")
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2), (1, 1, 2), "VALID")


def recurrence(xs, u):
    return lax.scan(lambda h, x: (jnp.tanh(x - h @ u),) * 2, jnp.ones(3), xs)[1]


def routing(table, ids, rows):
    return table.at[ids].add(rows), jnp.argsort(table[:, 1]), table[1:3].T.reshape(-1)


def requantise(n):
    return jnp.clip((n * 77 + 128) >> 8, -100, 100).astype(jnp.int8).astype(jnp.int32) // 3


def residual(x, y):
    return x + jnp.maximum(y * 0.375 - x, 0)


def _of(dtype, *shapes):
    return [jax.ShapeDtypeStruct(each, dtype) for each in shapes]


PROGRAMS = {
    function.__name__: (function, arguments)
    for function, arguments in {
        norm: _of("float32", (4, 6), (6,)),
        causal: _of("float32", (4, 4), (4, 4)),
        pooling: _of("float32", (1, 2, 8), (2, 2, 3)),
        recurrence: _of("float32", (4, 3), (3, 3)),
        routing: [*_of("float32", (5, 2)), *_of("int32", (3,)), *_of("float32", (3, 2))],
        requantise: _of("int32", (16,)),
        residual: _of("bfloat16", (16,), (16,)),
    }.items()
}
