"""5x5 convolutions that halve or double a picture, as 3x3 convolutions on blocks of 2x2 pixels.

A 5x5 kernel, padded to 6x6, is a 3x3 kernel over such blocks. Devices run that form much faster than a
transposed convolution, which is also what the gradient of a strided one would be.
"""

import jax
import jax.numpy as jnp

from ganjax.nn import compute
from ganjax.nn.layers import conv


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


def halving_conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The convolution with a (5, 5, in, out) kernel at stride 2, zero-padded by 2."""
    if compute.current().platform != "cpu":
        return conv(x, kernel, stride=2)
    return conv(to_blocks(x), _taps(kernel).transpose(0, 2, 1, 3, 4, 5).reshape(3, 3, -1, kernel.shape[-1]))


def doubling_conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The transposed convolution with a (5, 5, in, out) kernel at stride 2, to twice the size.

    It is PyTorch's `ConvTranspose2d(in, out, 5, stride=2, padding=2, output_padding=1)`.
    """
    phases = _taps(kernel)[::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5)
    return from_blocks(conv(x, phases.reshape(3, 3, x.shape[-1], -1)))


def _taps(kernel: jax.Array) -> jax.Array:
    """(block row, row in block, block column, column in block, in, out)."""
    kernel = kernel.astype(compute.current().dtype)
    return jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))).reshape(3, 2, 3, 2, *kernel.shape[2:])
