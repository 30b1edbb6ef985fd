"""These networks' fast paths. Each computes what its plain definition does; see `ganjax.nn.dispatch`."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.nn import warp
from ganjax.nn.compute import Compute, exact
from ganjax.nn.fast import convolution, winograd
from ganjax.nn.primitives import ConvOptions, convolve, nearest


def separable(how: Compute, volume: jax.Array, shifts: jax.Array, axes: list) -> jax.Array:
    """`motion.shifted`. Trilinear sampling of a shifted grid is three small products, and gathers nothing."""
    z, y, x = (
        warp.interpolation(axis + shifts[..., 2 - i, None], len(axis)).astype(volume.dtype)
        for i, axis in enumerate(axes)
    )
    volume = jnp.broadcast_to(volume, (len(shifts), *volume.shape[1:]))
    moved = jnp.einsum("nkzd,ndhwc->nkzhwc", z, volume, precision=exact(volume))
    moved = jnp.einsum("nkyh,nkzhwc->nkzywc", y, moved, precision=exact(volume))
    return jnp.einsum("nkxw,nkzywc->nzyxkc", x, moved, precision=exact(volume))


def computed_once(how: Compute, x: jax.Array) -> jax.Array:
    """`generator.shared`. Without a barrier, XLA would compute `x` anew for each of its readers."""
    return lax.optimization_barrier(x)


def in_training(how: Compute, x: jax.Array, kernel: jax.Array, options: ConvOptions) -> jax.Array | None:
    """The forms of `layers.conv` that suit many layers, and volumes, and have fast gradients."""
    return _choose(how, x, kernel, options, training=True)


def in_inference(how: Compute, x: jax.Array, kernel: jax.Array, options: ConvOptions) -> jax.Array | None:
    """The same, and Winograd's algorithm for wide 7x7 kernels."""
    return _choose(how, x, kernel, options, training=False)


def _choose(
    how: Compute, x: jax.Array, kernel: jax.Array, options: ConvOptions, training: bool
) -> jax.Array | None:
    kernel = kernel.astype(x.dtype)
    if len(kernel) == 1 and options.upsample == 1 and (x.ndim == 4 or options.stride == 1):
        return convolution.per_pixel(x[..., :: options.stride, :: options.stride, :], kernel)
    if options.stride > 1 or len(kernel) % 2 == 0:
        return None
    return (_volume if x.ndim == 5 else _picture)(how, x, kernel, options.upsample, training)


def _picture(how: Compute, x: jax.Array, kernel: jax.Array, upsample: int, training: bool) -> jax.Array:
    """Winograd's algorithm only for layers that are wide enough to repay its compilation."""
    options = ConvOptions((len(kernel) // 2,) * 2, upsample=upsample)
    if len(kernel) == 7 and min(kernel.shape[2:]) >= 64 and not training and convolution.suits_winograd(how):
        return winograd.conv_7x7(nearest(x, upsample), kernel)
    wide = kernel[0, 0].size >= 64 * 96
    for path in (convolution.subpixel, *[convolution.winograd_3x3] * wide, convolution.direct):
        if (y := path(how, x, kernel, options)) is not None:
            return y
    return convolve(x, kernel, options)


def _volume(how: Compute, x: jax.Array, kernel: jax.Array, upsample: int, training: bool) -> jax.Array:
    """One 2-D convolution of all slices, with the kernel's depth laid along its thinner end."""
    batch, depth, side, features = *x.shape[:2], len(kernel), kernel.shape[-1]
    margin = ((0, 0), (side // 2, side // 2), (0, 0), (0, 0), (0, 0))
    if depth == 1:  # the kernel's other slices meet only padding
        return _picture(how, x[:, 0], kernel[side // 2], upsample, training)[:, None]
    if how.platform == "cpu" and x[..., 0].size * upsample**2 <= 2 * features:
        return _by_patches(nearest(x, upsample), kernel)

    def sliced(x: jax.Array, kernel: jax.Array) -> jax.Array:
        y = _picture(how, x.reshape(-1, *x.shape[2:]), kernel, upsample, training)
        return y.reshape(batch, depth, *y.shape[1:])

    if x.shape[-1] > 2 * features and upsample == 1:
        taps = jnp.split(jnp.pad(sliced(x, jnp.concatenate(list(kernel), -1)), margin), side, -1)
        return functools.reduce(jnp.add, (tap[:, i : i + depth] for i, tap in enumerate(taps)))
    x = jnp.pad(x, margin)
    stacked = jnp.concatenate([x[:, i : i + depth] for i in range(side)], -1)
    return sliced(stacked, jnp.concatenate(list(kernel), -2))


def _by_patches(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A convolution of a volume as one product. Few cells cost less to rearrange than the kernel does."""
    side, sides = len(kernel), x.shape[1:4]
    x = jnp.pad(x, [(0, 0), *[(side // 2, side // 2)] * 3, (0, 0)])
    for axis in (3, 2, 1):
        x = jnp.concatenate([lax.slice_in_dim(x, i, i + sides[axis - 1], axis=axis) for i in range(side)], -1)
    return convolution.per_pixel(x, kernel)
