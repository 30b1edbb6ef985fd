"""Convolutions and pixel rearrangements on (batch, height, width, channels) arrays."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.kernels.plain import mirror
from ganjax.nn import compute, winograd


def conv(
    x: jax.Array, kernel: jax.Array, bias: jax.Array | None = None, *, stride: int = 1, direct: bool = False
) -> jax.Array:
    """Convolution with a (height, width, in, out) kernel at the current precision.

    Zero padding is PyTorch's usual `(size - 1) // 2` on every side. On a CPU the last bits of a result
    depend on its row number, unless `direct` asks for the slower, plain sums when not training.
    """
    setting = compute.current()
    x, kernel = x.astype(setting.dtype), kernel.astype(setting.dtype)
    if cpu_float32() and stride == 1 and kernel.shape[:2] == (3, 3):
        y = _cpu_conv(x, kernel, direct)
    else:
        y = _xla_conv(x, kernel, stride)
    return y if bias is None else y + bias.astype(y.dtype)


def small_conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`conv` for networks of many small layers, where Winograd's algorithm compiles for longer than it saves.

    The kernel is square and odd. On a CPU its gradients, to any order, stay fast inside loops and branches.
    """
    setting = compute.current()
    x, kernel = x.astype(setting.dtype), kernel.astype(setting.dtype)
    return _plain_cpu_conv(x, kernel) if setting.platform == "cpu" else _xla_conv(x, kernel)


def kernel_gradient(x: jax.Array, dy: jax.Array) -> jax.Array:
    """The gradient of a 3x3 kernel, given the convolution's input and its output's gradient."""
    if cpu_float32():
        return winograd.kernel_gradient(x, dy)
    kernel = jax.ShapeDtypeStruct((3, 3, x.shape[-1], dy.shape[-1]), x.dtype)
    return jax.linear_transpose(lambda k: _xla_conv(x, k), kernel)(dy)[0]


def cpu_float32() -> bool:
    """Whether Winograd's algorithm is both faster and exact enough."""
    setting = compute.current()
    return (setting.platform, setting.dtype) == ("cpu", "float32")


def _xla_conv(x: jax.Array, kernel: jax.Array, stride: int = 1, margin: int | None = None) -> jax.Array:
    margin = (len(kernel) - 1) // 2 if margin is None else margin
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(margin, margin)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=compute.exact(x),
    )


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cpu_conv(x: jax.Array, kernel: jax.Array, direct: bool) -> jax.Array:
    too_thin_to_gain = kernel.shape[2] * kernel.shape[3] < 2048
    return _xla_conv(x, kernel) if direct or too_thin_to_gain else winograd.conv(x, kernel)


_cpu_conv.defvjp(
    lambda x, kernel, _: (_cpu_conv(x, kernel, False), (x, kernel)),
    lambda _, saved, dy: (_cpu_conv(dy, mirror(saved[1]), False), kernel_gradient(saved[0], dy)),
)


@jax.custom_vjp
def _plain_cpu_conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _xla_conv(x, kernel)


def _plain_gradients(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both as convolutions in the one layout that XLA runs fast wherever they stand."""
    x, kernel = saved
    swapped = lax.optimization_barrier((x.transpose(3, 1, 2, 0), dy.transpose(1, 2, 0, 3)))
    dk = _xla_conv(swapped[0], swapped[1], margin=len(kernel) // 2)
    return _plain_cpu_conv(dy, mirror(kernel)), dk.transpose(1, 2, 0, 3)


_plain_cpu_conv.defvjp(lambda x, kernel: (_plain_cpu_conv(x, kernel), (x, kernel)), _plain_gradients)


def enlarging_conv(
    x: jax.Array, kernel: jax.Array, bias: jax.Array | None = None, *, scale: int
) -> jax.Array:
    """`conv(nearest(x, scale), kernel, bias)` for a 3x3 kernel.

    When doubling, an output pixel sees only 2x2 input pixels, so four 2x2 kernels on the small picture do
    the job with 2.25 times fewer operations. A CPU saves as much with Winograd's algorithm.
    """
    if scale != 2 or cpu_float32():
        return conv(nearest(x, scale), kernel, bias)
    merge = jnp.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], kernel.dtype)  # phase, new tap, tap
    phases = jnp.einsum("pay,qbx,yxio->abipqo", merge, merge, kernel, precision="highest")
    dtype = compute.current().dtype
    y = _xla_conv(x.astype(dtype), phases.reshape(2, 2, x.shape[-1], -1).astype(dtype), margin=1)
    n, height, width, _ = y.shape
    y = y.reshape(n, height, width, 2, 2, -1).swapaxes(2, 3).reshape(n, 2 * height, 2 * width, -1)
    y = y[:, 1:-1, 1:-1]
    return y if bias is None else y + bias.astype(dtype)


def leaky_relu(x: jax.Array, slope: float | jax.Array = 0.2) -> jax.Array:
    """Leaky ReLU, or PReLU if there is a slope for each channel. Its gradient at 0 is PyTorch's."""
    return jnp.where(x > 0, x, x * jnp.asarray(slope, x.dtype))


def nearest(x: Any, scale: int) -> Any:
    """Repeats each pixel `scale` times in both directions."""
    return x.repeat(scale, -3).repeat(scale, -2)


def pixel_shuffle(x: jax.Array, scale: int) -> jax.Array:
    """Moves channel `c * scale**2 + dy * scale + dx` to offset (dy, dx) of channel c, as PyTorch does."""
    n, height, width, _ = x.shape
    x = x.reshape(n, height, width, -1, scale, scale).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(n, height * scale, width * scale, -1)


def pixel_unshuffle(x: jax.Array, scale: int) -> jax.Array:
    """The inverse of `pixel_shuffle`."""
    n, height, width, channels = x.shape
    x = x.reshape(n, height // scale, scale, width // scale, scale, channels).transpose(0, 1, 3, 5, 2, 4)
    return x.reshape(n, height // scale, width // scale, -1)
