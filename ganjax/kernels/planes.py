"""How the kernels lay out features: planes of 32 channels, shaped (planes, batch, height, width, 32).

A dense block appends planes to one buffer, so nothing is ever concatenated, and a pixel of a plane is
the 64 bytes that the tensor cores read as one row.
"""

import jax
import jax.numpy as jnp

Mask = jax.Array | None

PLANE = 32
DTYPE = jnp.bfloat16


def pad_to_multiple(array: jax.Array, multiple: int, axis: int = -1) -> jax.Array:
    """Append zeros along `axis` until its length is a multiple of `multiple`."""
    padding = [(0, 0)] * array.ndim
    padding[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, padding)


def to_planes(images: jax.Array) -> jax.Array:
    """(N, H, W, C) to (ceil(C / 32), N, H, W, 32), with zeros in the spare channels."""
    images = pad_to_multiple(images.astype(DTYPE), PLANE)
    return jnp.moveaxis(images.reshape(*images.shape[:-1], -1, PLANE), -2, 0)


def from_planes(planes: jax.Array, channels: int) -> jax.Array:
    """(P, N, H, W, any) to (N, H, W, channels), dropping the spare channels."""
    return jnp.moveaxis(planes, 0, -2).reshape(*planes.shape[1:-1], -1)[..., :channels]
