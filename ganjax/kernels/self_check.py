"""The kernels against XLA on this machine, in a small network that has every kind of layer."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ganjax.kernels.dense import CONVS, DENSE, Stack, residual_blocks
from ganjax.kernels.layers import Weights, conv, conv_to_images
from ganjax.kernels.plain import masked
from ganjax.kernels.planes import PLANE, to_planes

IMAGES = (2, 203, 331)
"""No side is a multiple of a tile's, and there are more tiles than processors."""
STACK = Stack(width=2, growth=1, slope=0.2, residual_scale=0.5)
DEPTH = 2
MARGIN = 2
"""The kernels may be this many times as far from float32 as XLA's own bfloat16 is."""


def disagreement() -> str | None:
    """What the kernels get wrong, or None if their output and gradients are right."""
    inputs = _problem()
    networks = _fused, functools.partial(_plain, jnp.bfloat16), functools.partial(_plain, jnp.float32)
    fused, rounded, exact = (jax.jit(functools.partial(_results, network))(*inputs) for network in networks)
    # Every pixel of the output counts. Rounding flips a few activations, so gradients agree only on average.
    for name, order in (("output", np.inf), ("gradients", 2)):
        error, usual = (_worst(found[name], exact[name], order) for found in (fused, rounded))
        if not error <= MARGIN * usual:
            return f"the relative error of the {name} is {error:.2g}, and XLA's is {usual:.2g}"
    return None


def _problem() -> tuple[Any, ...]:
    """Parameters, an input, its mask, and a weight for each output."""
    rng, width = np.random.default_rng(0), STACK.width * PLANE

    def layer(inputs: int, outputs: int, *stack: int) -> dict[str, np.ndarray]:
        kernel = rng.standard_normal((*stack, 3, 3, inputs, outputs), np.float32) / (9 * inputs) ** 0.5
        return {"kernel": kernel, "bias": 0.1 * rng.standard_normal((*stack, outputs), np.float32)}

    first = {**layer(3, width), "slope": rng.standard_normal(width, np.float32)}
    convs = [layer(STACK.inputs(k) * PLANE, STACK.outputs(k) * PLANE, DEPTH, DENSE) for k in range(CONVS)]
    mask = rng.random((*IMAGES, 1)) < 0.8
    x, weights = (rng.random((*IMAGES, 3), np.float32) * mask for _ in range(2))
    return (first, convs, layer(width, 3)), x, mask, weights


def _results(network: Any, params: Any, x: jax.Array, mask: jax.Array, weights: jax.Array) -> dict[str, Any]:
    """Inference has buffers and layers of its own, so it runs apart from the gradients' forward pass."""
    gradients = jax.grad(lambda *inputs: (network(*inputs, mask) * weights).sum(), (0, 1))(params, x)
    return {"output": masked(network(params, x, mask), mask), "gradients": gradients}


def _fused(params: Any, x: jax.Array, mask: jax.Array) -> jax.Array:
    first, convs, last = params
    return conv_to_images(residual_blocks(STACK, convs, conv(to_planes(x), first, mask), mask), last)


def _plain(dtype: Any, params: Any, x: jax.Array, mask: jax.Array) -> jax.Array:
    """Biases and slopes stay in float32, since rounding their gradients' sums would make the check lax."""
    first, convs, last = params
    axes, precision = ("NHWC", "HWIO", "NHWC"), "highest" if dtype == jnp.float32 else None

    def layer(x: jax.Array, weights: Weights, slope: Any = 1) -> jax.Array:
        kernel = weights["kernel"].astype(dtype)
        y = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=axes, precision=precision)
        return masked(jax.nn.leaky_relu(y + weights["bias"], slope), mask).astype(dtype)

    def dense_block(x: jax.Array, layers: list[Weights]) -> tuple[jax.Array, None]:
        features = x
        for weights in layers[:-1]:
            features = jnp.concatenate([features, layer(features, weights, STACK.slope)], -1)
        return x + STACK.residual_scale * layer(features, layers[-1]), None

    def residual_block(x: jax.Array, blocks: list[Weights]) -> tuple[jax.Array, None]:
        return x + STACK.residual_scale * lax.scan(dense_block, x, blocks)[0], None

    h, _ = lax.scan(residual_block, layer(x.astype(dtype), first, first["slope"]), convs)
    return layer(h, last).astype(jnp.float32)


def _worst(found: Any, wanted: Any, order: float) -> float:
    """The largest relative error of any array in a norm, and NaN if there is one."""
    pairs = zip(
        *(map(np.ravel, jax.device_get(jax.tree.leaves(tree))) for tree in (found, wanted)), strict=True
    )
    return float(np.max([np.linalg.norm(a - b, order) / np.linalg.norm(b, order) for a, b in pairs]))
