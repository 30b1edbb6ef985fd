"""ESRGAN's dense block, arranged for speed.

By definition, each of five 3x3 convolutions sees the block's input and the activations of all those before
it. Written that way they are too narrow to keep a device busy, so both passes regroup the same sums into
fewer, wider convolutions.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.kernels.plain import masked, mirror
from ganjax.nn.compute import Compute
from ganjax.nn.fast import winograd
from ganjax.nn.fast.convolution import conv_3x3, kernel_gradient_3x3, suits_winograd
from ganjax.nn.layers import leaky_relu
from ganjax.nn.primitives import convolve
from ganjax.types import Params

Five = list[jax.Array]
Sums = list[jax.Array]
cat = partial(jnp.concatenate, axis=-1)


def regrouped(how: Compute, x: jax.Array, layers: list[Params], mask: jax.Array | None) -> jax.Array:
    """The fast path of `rrdb.dense_block`, whose arguments share one type."""
    kernels = [layer["kernel"] for layer in layers]
    biases = [layer.get("bias", jnp.zeros(layer["kernel"].shape[-1], x.dtype)) for layer in layers]
    return _block(how, x, kernels, biases, mask)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _block(how: Compute, x: jax.Array, kernels: Five, biases: Five, mask: jax.Array | None) -> jax.Array:
    """Features are convolved in three groups, each with the weights of all its consumers.

    With Winograd's algorithm the sums are kept as its six products, and unmixed once they are whole.
    """
    width, growth, mixed = x.shape[-1], len(biases[0]), suits_winograd(how)
    middle = width + 2 * growth

    def plus(sums: Sums, features: jax.Array, kernel: jax.Array) -> Sums:
        if mixed:  # without the barrier, XLA would redo the activation for each mix of rows
            more = winograd.products(lax.optimization_barrier(features), kernel)
        else:
            more = [convolve(features, kernel)]
        return [a + b for a, b in zip(sums, more, strict=True)] if sums else more

    def part(sums: Sums, start: int, stop: int | None = None) -> Sums:
        return [terms[..., start:stop] for terms in sums]

    def finish(sums: Sums, bias: jax.Array) -> jax.Array:
        return (winograd.unmix(sums, x.shape[1]) if mixed else sums[0]) + bias

    def pair(sums: Sums, link: jax.Array, biases: list[jax.Array]) -> jax.Array:
        first = masked(leaky_relu(finish(part(sums, 0, growth), biases[0])), mask)
        second = plus(part(sums, growth, 2 * growth), first, link)
        return cat([first, masked(leaky_relu(finish(second, biases[1])), mask)])

    sums = plus([], x, cat([k[:, :, :width] for k in kernels]))
    features = pair(sums, kernels[1][:, :, width:], biases[:2])
    sums = plus(part(sums, 2 * growth), features, cat([k[:, :, width:middle] for k in kernels[2:]]))
    features = pair(sums, kernels[3][:, :, middle:], biases[2:4])
    return finish(plus(part(sums, 2 * growth), features, kernels[4][:, :, middle:]), biases[4])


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
