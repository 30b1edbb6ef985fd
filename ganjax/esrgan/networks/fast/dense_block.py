"""ESRGAN's dense block, arranged for speed.

By definition, each of five 3x3 convolutions sees the block's input and the activations of all those before
it. Written that way they are too narrow to keep a device busy, so both passes regroup the same sums into
fewer, wider convolutions.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp

from ganjax.kernels.plain import masked, mirror
from ganjax.nn.compute import Compute
from ganjax.nn.fast.convolution import conv_3x3, kernel_gradient_3x3
from ganjax.nn.layers import leaky_relu
from ganjax.types import Params

Five = list[jax.Array]
cat = partial(jnp.concatenate, axis=-1)


def regrouped(how: Compute, x: jax.Array, layers: list[Params], mask: jax.Array | None) -> jax.Array:
    """The fast path of `rrdb.dense_block`, whose arguments share one type."""
    kernels = [layer["kernel"] for layer in layers]
    biases = [layer.get("bias", jnp.zeros(layer["kernel"].shape[-1], x.dtype)) for layer in layers]
    return _block(how, x, kernels, biases, mask)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _block(how: Compute, x: jax.Array, kernels: Five, biases: Five, mask: jax.Array | None) -> jax.Array:
    """On accelerators, features are convolved in three groups, each with the weights of all its consumers."""
    if how.platform == "cpu":
        return _forward(how, x, kernels, biases, mask)[0]
    conv = partial(conv_3x3, how)
    width, growth = x.shape[-1], len(biases[0])
    middle = width + 2 * growth

    def pair(sums: jax.Array, link: jax.Array) -> jax.Array:
        first = masked(leaky_relu(sums[..., :growth]), mask)
        second = masked(leaky_relu(sums[..., growth : 2 * growth] + conv(first, link)), mask)
        return cat([first, second])

    sums = conv(x, cat([k[:, :, :width] for k in kernels])) + cat(biases)
    features = pair(sums, kernels[1][:, :, width:])
    sums = sums[..., 2 * growth :] + conv(features, cat([k[:, :, width:middle] for k in kernels[2:]]))
    features = pair(sums, kernels[3][:, :, middle:])
    return sums[..., 2 * growth :] + conv(features, kernels[4][:, :, middle:])


def _forward(
    how: Compute, x: jax.Array, kernels: Five, biases: Five, mask: jax.Array | None
) -> tuple[jax.Array, tuple]:
    for kernel, bias in zip(kernels[:4], biases, strict=False):
        x = cat([x, masked(leaky_relu(conv_3x3(how, x, kernel) + bias), mask)])
    return conv_3x3(how, x, kernels[4]) + biases[4], (x, kernels, mask)


def _backward(how: Compute, saved: tuple, dy: jax.Array) -> tuple[jax.Array, Five, Five, None]:
    """The gradient is a dense block in reverse: each feature hears from all its consumers at once."""
    features, kernels, mask = saved
    inputs = [0, *(k.shape[2] for k in kernels)]
    outputs = [0, *itertools.accumulate(k.shape[3] for k in kernels)]

    def feature_gradient(i: int, later: jax.Array) -> jax.Array:
        return conv_3x3(how, later, mirror(cat([k[:, :, inputs[i] : inputs[i + 1]] for k in kernels[i:]])))

    for i in (4, 3, 2, 1):
        gradient, active = feature_gradient(i, dy), features[..., inputs[i] : inputs[i + 1]] > 0
        dy = cat([masked(jnp.where(active, gradient, 0.2 * gradient), mask), dy])

    spans = [slice(*edges) for edges in itertools.pairwise(outputs)]
    if how.platform == "cpu":
        dkernels = [
            kernel_gradient_3x3(how, features[..., :n], dy[..., s])
            for n, s in zip(inputs[1:], spans, strict=True)
        ]
    else:  # one wide call, a third of it wasted, beats five narrow ones
        square = kernel_gradient_3x3(how, features, dy)
        dkernels = [square[:, :, :n, s] for n, s in zip(inputs[1:], spans, strict=True)]
    dbias = dy.sum((0, 1, 2), dtype=jnp.float32).astype(dy.dtype)
    return feature_gradient(0, dy), dkernels, [dbias[s] for s in spans], None


_block.defvjp(_forward, _backward)
