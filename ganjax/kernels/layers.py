"""Single convolutions on planes, differentiable, for everything outside the dense blocks."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from ganjax.kernels import convolution
from ganjax.kernels.convolution import Place, pack, pack_mask
from ganjax.kernels.plain import masked, mirror
from ganjax.kernels.planes import DTYPE, PLANE, Mask, from_planes, pad_to_multiple, to_planes
from ganjax.kernels.schedule import Layer
from ganjax.kernels.weight_gradient import weight_gradients

Weights = dict[str, jax.Array]
"""`kernel` (3, 3, I, O); optionally `bias` (O,), and a leaky `slope` () or (O,)."""


def conv(planes: jax.Array, weights: Weights, mask: Mask = None) -> jax.Array:
    """Convolve planes (ceil(I / 32), N, H, W, 32), add any bias, apply any slope and mask; gives planes."""
    return _conv(False, planes, weights, mask)


def conv_to_images(planes: jax.Array, weights: Weights) -> jax.Array:
    """Like `conv` without a slope, but gives float32 (N, H, W, O) that never passed through bfloat16."""
    return _conv(True, planes, weights, None)


def _apply(exact: bool, planes: jax.Array, weights: Weights, mask: Mask) -> jax.Array:
    kernel = weights["kernel"]
    layer = Layer(len(planes), kernel.shape[-1], activated="slope" in weights, exact=exact)
    bank = pack(layer, kernel, weights.get("bias"), weights.get("slope", 1.0))
    places = jnp.array([Place(), Place()], jnp.int32)
    result = convolution.convolve(layer, planes, bank, places, jnp.int32(0), pack_mask(mask))
    return from_planes(result, layer.outputs) if exact else result


def _leaky(planes: jax.Array, slope: jax.Array) -> jax.Array:
    slope = pad_to_multiple(slope, PLANE).reshape(-1, 1, 1, 1, PLANE) if slope.ndim else slope
    return jnp.where(planes > 0, planes, (planes * slope).astype(DTYPE))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _conv(exact: bool, planes: jax.Array, weights: Weights, mask: Mask) -> jax.Array:
    return _apply(exact, planes, weights, mask)


def _forward(exact: bool, planes: jax.Array, weights: Weights, mask: Mask) -> tuple[jax.Array, tuple]:
    # A learned slope may be negative or zero, so the activation's input cannot be told from its output.
    linear = _apply(exact, planes, {name: value for name, value in weights.items() if name != "slope"}, mask)
    if "slope" not in weights:
        return linear, (planes, weights, mask, None)
    result, activation = jax.vjp(_leaky, linear, weights["slope"])
    return result, (planes, weights, mask, activation)


def _backward(exact: bool, saved: tuple, gradient: jax.Array) -> tuple[jax.Array, Weights, None]:
    planes, weights, mask, activation = saved
    gradient = masked(gradient, mask)
    *_, inputs, outputs = weights["kernel"].shape
    result = {}
    if activation is not None:
        gradient, result["slope"] = activation(gradient)
    if "bias" in weights:
        total = gradient.sum((-4, -3, -2), dtype=jnp.float32)
        result["bias"] = total.ravel()[:outputs]
    if exact:
        gradient = to_planes(gradient)
    columns = weight_gradients(planes, gradient, np.zeros((1, 2), int), [len(planes)] * len(gradient))
    result["kernel"] = jnp.concatenate(columns, -1)[0, ..., :inputs, :outputs]
    return _apply(False, gradient, {"kernel": mirror(weights["kernel"])}, None), result, None


_conv.defvjp(_forward, _backward)
