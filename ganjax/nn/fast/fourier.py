"""Convolutions with large kernels, as products of the spectra of overlapping tiles."""

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.nn.compute import Compute
from ganjax.nn.fast.convolution import keeps_size, suits_winograd
from ganjax.nn.primitives import ConvOptions

TILE = 48
"""The side of a transform. Larger ones waste less on overlap, but spend more on the kernel's spectrum."""


def overlap_save(how: Compute, x: jax.Array, kernel: jax.Array, options: ConvOptions) -> jax.Array | None:
    """On a CPU, for square kernels from 11 to 25 pixels. At 17 it takes a quarter of the plain sums' time."""
    size = len(kernel)
    suitable = keeps_size(kernel, options) and options.upsample == 1 and kernel.shape[1] == size
    if not (suits_winograd(how) and suitable and 11 <= size <= TILE // 2 + 1):
        return None
    n, height, width, _ = x.shape
    step, margin = TILE - size + 1, size // 2

    def cut(x: jax.Array, axis: int) -> jax.Array:
        """Splits an axis into (tiles, TILE)."""
        count = -(-x.shape[axis] // step)
        ends = (margin, (count + 1) * step - margin - x.shape[axis])
        x = jnp.pad(x, [ends if i == axis else (0, 0) for i in range(x.ndim)])
        x = x.reshape(*x.shape[:axis], count + 1, step, *x.shape[axis + 1 :])
        following = lax.slice_in_dim(lax.slice_in_dim(x, 1, None, axis=axis), 0, size - 1, axis=axis + 1)
        return jnp.concatenate([lax.slice_in_dim(x, 0, count, axis=axis), following], axis + 1)

    tiles = jnp.fft.rfft2(cut(cut(x, 2), 1), axes=(2, 4))
    response = jnp.fft.rfft2(kernel.astype(x.dtype), (TILE, TILE), axes=(0, 1)).conj()
    y = jnp.fft.irfft2(jnp.einsum("nrycxi,yxio->nrycxo", tiles, response), (TILE, TILE), axes=(2, 4))
    y = y[:, :, :step, :, :step]
    return y.reshape(n, y.shape[1] * step, y.shape[3] * step, -1)[:, :height, :width]
