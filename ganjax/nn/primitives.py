"""The operations that plain layers and their fast paths are both made of. Networks use `layers`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.nn import compute


class ConvOptions(NamedTuple):
    """The options of `layers.conv`, with the padding given for each spatial axis."""

    padding: tuple[int, ...]
    stride: int = 1
    groups: int = 1
    upsample: int = 1


def half_padding(kernel: jax.Array) -> tuple[int, ...]:
    """PyTorch's usual padding, with which an odd kernel keeps its input's size."""
    return tuple((side - 1) // 2 for side in kernel.shape[:-2])


def convolve(x: jax.Array, kernel: jax.Array, options: ConvOptions | None = None) -> jax.Array:
    """The definition of `layers.conv` without a bias, in the type of `x`."""
    padding, stride, groups, upsample = options or ConvOptions(half_padding(kernel))
    axes = "DHW"[-len(padding) :]
    return lax.conv_general_dilated(
        nearest(x, upsample),
        kernel.astype(x.dtype),
        [stride] * len(padding),
        [(margin, margin) for margin in padding],
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=groups,
        precision=compute.exact(x),
    )


def nearest(x: Any, scale: int) -> Any:
    """Repeats each pixel of (..., height, width, channels) `scale` times in both directions."""
    return x if scale == 1 else x.repeat(scale, -3).repeat(scale, -2)


def to_blocks(x: jax.Array) -> jax.Array:
    """(batch, height, width, c) as (batch, height / 2, width / 2, 4c). Odd sides gain zeros at their end."""
    n, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)))
    x = x.reshape(n, -(-height // 2), 2, -(-width // 2), 2 * channels).swapaxes(2, 3)
    return x.reshape(*x.shape[:3], 4 * channels)


def from_blocks(x: jax.Array) -> jax.Array:
    """The inverse of `to_blocks`. Unlike a pixel shuffle, it keeps a pixel's channels together in memory."""
    n, height, width, channels = x.shape
    return x.reshape(n, height, width, 2, channels // 2).swapaxes(2, 3).reshape(n, 2 * height, 2 * width, -1)
