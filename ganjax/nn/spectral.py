"""Spectral normalisation (Miyato et al., 2018)."""

import jax
import jax.numpy as jnp


def power_step(kernel: jax.Array, vector: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A kernel's largest singular value, after one step of power iteration from a vector over its outputs.

    Returns the next vector too.
    """

    def unit(v: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(v / (jnp.linalg.norm(v) + 1e-12))

    matrix = kernel.reshape(-1, len(vector))
    image = unit(matrix @ vector) @ matrix
    return image @ unit(image), unit(image)
