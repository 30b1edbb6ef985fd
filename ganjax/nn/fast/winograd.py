"""3x3 convolutions for CPUs, with half the multiplications: Winograd's F(4, 3) down the rows.

Four output rows come from six 1x3 convolutions of mixed input rows, where the definition takes twelve
(Lavin and Gray, 2016). Rows are contiguous, so mixing them is cheap; `winograd_2d` mixes columns too.
The gradients are written out, because XLA's own are slow on a CPU, and tens of times slower in a loop.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

INPUT = np.array([
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
])  # fmt: skip
KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


def conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The zero-padded convolution of (batch, height, width, in) with (3, any odd width, in, out)."""
    return unmix(products(x, kernel), x.shape[1])


def products(x: jax.Array, kernel: jax.Array) -> list[jax.Array]:
    """The six convolutions of mixed rows. They are linear, so those of several inputs may be added up."""
    return list(map(_along_rows, _mixed_input(x), mix(KERNEL, list(kernel))))


def unmix(products: Sequence[jax.Array], height: int) -> jax.Array:
    """The output's rows."""
    return lax.collapse(jnp.stack(mix(OUTPUT, products), 2), 1, 3)[:, :height]


def conv_7x7(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The same for a 7x7 kernel: its middle row plainly, and the three on each side by `conv`."""
    height, padded = x.shape[1], jnp.pad(x, ((0, 0), (2, 2), (0, 0), (0, 0)))
    return conv(padded, kernel[:3])[:, :height] + _along_rows(x, kernel[3]) + conv(padded, kernel[4:])[:, 4:]


def kernel_gradient(x: jax.Array, dy: jax.Array) -> jax.Array:
    """The gradient of `conv`'s kernel, given its input and its output's gradient."""

    def taps(rows: jax.Array, gradient: jax.Array) -> jax.Array:
        shifted = jnp.concatenate([_shift(gradient, by, axis=2) for by in (-1, 0, 1)], -1)
        product = lax.collapse(rows, 0, 3).T @ lax.collapse(shifted, 0, 3)
        return product.reshape(x.shape[-1], 3, -1).swapaxes(0, 1)

    return jnp.stack(mix(KERNEL.T, list(map(taps, _mixed_input(x), mix(OUTPUT.T, _fours(dy))))))


def _along_rows(x: jax.Array, taps: jax.Array) -> jax.Array:
    return lax.conv_general_dilated(x, taps[None], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _fours(x: jax.Array) -> list[jax.Array]:
    """The first, second, third and fourth row of every group of four."""
    n, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, -height % 4), (0, 0), (0, 0))).reshape(n, -1, 4, width, channels)
    return [x[:, :, i] for i in range(4)]


def _mixed_input(x: jax.Array) -> list[jax.Array]:
    rows = _fours(x)
    return mix(INPUT, [_shift(rows[3], 1, axis=1), *rows, _shift(rows[0], -1, axis=1)])


def mix(matrix: np.ndarray, terms: Sequence[jax.Array]) -> list[jax.Array]:
    """`matrix @ terms`, spelled out so that zeros cost nothing and XLA fuses the rest."""
    rows = [[float(c) * term for c, term in zip(row, terms, strict=True) if c] for row in matrix]
    return [sum(row[1:], row[0]) for row in rows]


def _shift(x: jax.Array, by: int, axis: int) -> jax.Array:
    return lax.pad(x, x.dtype.type(0), [(by, -by, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)])
