"""A dense layer on fp8 operands. `python fp8_layer.py > fp8_layer.mlir` exports it."""

import jax
import jax.numpy as jnp

FP8 = jnp.float8_e4m3fn


def layer(x, weights, bias):
    scale = jnp.max(jnp.abs(x)) / 256 + 1e-6
    quantised = (x / scale).astype(FP8)
    product = jnp.matmul(quantised, weights, preferred_element_type=jnp.float32)
    return jnp.maximum(product * scale + bias, 0)


if __name__ == "__main__":
    # Locations name the file alone, and only its innermost frame.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    jax.config.update("jax_traceback_in_locations_limit", 1)
    types = ((8, 32), jnp.float32), ((32, 16), FP8), ((16,), jnp.float32)
    lowered = jax.jit(layer).lower(*(jax.ShapeDtypeStruct(*each) for each in types))
    print(lowered.as_text(debug_info=True), end="")
