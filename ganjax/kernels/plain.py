"""The two plain operations that the fused and the XLA path share."""

import jax
import jax.numpy as jnp


def masked(x: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`x`, with zeros where a boolean `mask` is False."""
    return x if mask is None else jnp.where(mask, x, 0)


def mirror(kernel: jax.Array) -> jax.Array:
    """The kernel that carries gradients back through one of (..., height, width, in, out)."""
    return jnp.flip(kernel, (-4, -3)).swapaxes(-2, -1)
