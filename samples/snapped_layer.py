"""A layer whose outputs snap to eighths. Under `jit` they do not, since XLA cancels the trick."""

import jax
import jax.numpy as jnp
import numpy as np

# Floats of this size are an eighth apart, so adding it rounds away all that is finer.
COARSE = 1.5 * 2**20


def layer(x, gain, bias):
    activation = jnp.maximum(x * gain + bias, 0)
    return (activation + COARSE) - COARSE


if __name__ == "__main__":
    # Locations name the file alone.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    random = np.random.default_rng(0)
    arguments = [random.standard_normal(shape, np.float32) for shape in ((4, 8), 8, 8)]
    print(jax.jit(layer)(*arguments))
