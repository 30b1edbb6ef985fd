"""The two kernels as their docstrings define them, in float32 on any device.

On a CPU they stand in for the kernels, so that the packing, the tables of places and the backward algebra
are checked there. On a GPU the kernels are checked against them.
"""

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.kernels.convolution import Place
from ganjax.kernels.planes import PLANE, from_planes


def _images(planes, first, count):
    return from_planes(lax.dynamic_slice_in_dim(planes, first, count), count * PLANE).astype(jnp.float32)


def _taps(images):
    """(N, H, W, C) to (N, H, W, 9, C): each pixel's neighbourhood."""
    _, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return jnp.stack([padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)], -2)


def convolve(layer, source, bank, places, step, mask=None, gates=None):
    place = Place(*places[step])
    channels = layer.groups * layer.group
    weights = lax.dynamic_slice_in_dim(bank.weights, place.weights, layer.inputs * 9 * channels)
    weights = weights.reshape(layer.groups, layer.inputs, 9, layer.group, PLANE).transpose(2, 1, 4, 0, 3)
    weights = weights.reshape(9, -1, channels).astype(jnp.float32)
    bias, slope = (lax.dynamic_slice_in_dim(v, place.channel, channels) for v in (bank.biases, bank.slopes))
    y = jnp.tensordot(_taps(_images(source, place.source, layer.inputs)), weights, precision="highest") + bias
    if layer.activated or layer.gated:
        sign = _images(gates, place.side, channels // PLANE) if layer.gated else y
        y = jnp.where(sign > 0, y, slope * y)
    for first in (place.source, place.side)[: layer.skips]:
        y = _images(source, first, channels // PLANE) + layer.residual_scale * y
    if mask is not None:
        pixels = mask.reshape(*mask.shape[:2], -1, 8).swapaxes(1, 2).reshape(len(mask), -1, 8 * mask.shape[1])
        y *= pixels[:, : y.shape[1], : y.shape[2], None]
    y = jnp.moveaxis(y.reshape(*y.shape[:3], -1, layer.plane), -2, 0)
    y = y if layer.exact else y.astype(source.dtype)
    return lax.dynamic_update_slice_in_dim(source, y, place.target, 0) if layer.in_place else y


def correlate(features, gradients, jobs):
    features, gradients = (jnp.concatenate([a, jnp.zeros_like(a[:1])]) for a in (features, gradients))

    def run(job):
        taps, gradient = _taps(_images(features, job[0], 2)), _images(gradients, job[1], 2)
        return jnp.einsum("nhwti,nhwo->tio", taps, gradient, precision="highest").reshape(3, 3, 64, 64)

    return jax.lax.map(run, jobs)
