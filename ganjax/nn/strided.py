"""5x5 convolutions that halve or double a picture.

A 5x5 kernel, padded to 6x6, is a 3x3 kernel over blocks of 2x2 pixels. Devices run that form much faster than
a transposed convolution.
"""

import jax
import jax.numpy as jnp

from ganjax.kernels.plain import mirror
from ganjax.nn import compute
from ganjax.nn.layers import conv, kernel_gradient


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
    setting = compute.current()
    function = _cpu_halve if setting.platform == "cpu" else _halve
    return function(x.astype(setting.dtype), kernel.astype(setting.dtype))


def doubling_conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The transposed convolution with a (5, 5, in, out) kernel at stride 2, to twice the size.

    It is PyTorch's `ConvTranspose2d(in, out, 5, stride=2, padding=2, output_padding=1)`.
    """
    setting = compute.current()
    function = _cpu_double if setting.platform == "cpu" else _double
    return function(x.astype(setting.dtype), kernel.astype(setting.dtype))


def _halve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return conv(x, kernel, stride=2)


def _double(x: jax.Array, kernel: jax.Array) -> jax.Array:
    taps = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))).reshape(3, 2, 3, 2, *kernel.shape[2:])
    return from_blocks(
        conv(x, taps[::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(3, 3, x.shape[-1], -1))
    )


# Each is the other's transpose. On a CPU their gradients are written that way, as XLA's own are slow.
_cpu_halve, _cpu_double = jax.custom_vjp(_halve), jax.custom_vjp(_double)


def _halving_gradients(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    return _cpu_double(dy, kernel.swapaxes(2, 3))[:, : x.shape[1], : x.shape[2]], _halving_kernel_gradient(
        x, dy
    )


def _doubling_gradients(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    return _cpu_halve(dy, kernel.swapaxes(2, 3)), _halving_kernel_gradient(dy, x).swapaxes(2, 3)


def _halving_kernel_gradient(large: jax.Array, small: jax.Array) -> jax.Array:
    blocks = to_blocks(large)
    # `kernel_gradient` copies its second argument three times, so the narrower goes there.
    wider = blocks.shape[-1] >= small.shape[-1]
    taps = kernel_gradient(blocks, small) if wider else mirror(kernel_gradient(small, blocks))
    return taps.reshape(3, 3, 2, 2, -1).swapaxes(1, 2).reshape(6, 6, large.shape[-1], -1)[:5, :5]


_cpu_halve.defvjp(lambda *inputs: (_cpu_halve(*inputs), inputs), _halving_gradients)
_cpu_double.defvjp(lambda *inputs: (_cpu_double(*inputs), inputs), _doubling_gradients)
