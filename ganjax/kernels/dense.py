"""A stack of residual-in-residual dense blocks on planes, and its gradient.

A dense block owns a run of planes in one buffer: its input, then its four features. Each convolution reads
a prefix of the run and appends to it, and the fifth writes the start of the next run. The backward pass is
the same stack in reverse, with transposed kernels and gates for activations, so one sweep serves both.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ganjax.kernels import convolution
from ganjax.kernels.convolution import Place, pack, pack_mask
from ganjax.kernels.layers import Weights
from ganjax.kernels.plain import masked, mirror
from ganjax.kernels.planes import PLANE, Mask
from ganjax.kernels.schedule import Layer
from ganjax.kernels.weight_gradient import weight_gradients

DENSE = 3  # dense blocks in a residual block
CONVS = 5  # convolutions in a dense block


@dataclasses.dataclass(frozen=True)
class Stack:
    """The shape of the blocks. `width` and `growth` count planes; `remat` trades time for memory."""

    width: int
    growth: int
    slope: float
    residual_scale: float
    remat: bool = False

    def inputs(self, conv: int) -> int:
        """The planes that a convolution reads, which is also where in the run it writes."""
        return self.width + conv * self.growth

    def outputs(self, conv: int) -> int:
        return self.growth if conv < CONVS - 1 else self.width

    @property
    def run(self) -> int:
        return self.inputs(CONVS - 1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def residual_blocks(stack: Stack, convs: list[Weights], planes: jax.Array, mask: Mask) -> jax.Array:
    """Apply the blocks to planes (width, N, H, W, 32).

    `convs` holds the five convolutions: a "kernel" (depth, 3, 3, 3, I, O) and any "bias" (depth, 3, O).
    With a mask, the input must be zero outside it, and every convolution's output is zeroed there.
    """
    return _sweep(stack, convs, planes, mask, keep=False)[0]


def _sweep(
    stack: Stack,
    convs: list[Weights],
    planes: jax.Array,
    mask: Mask,
    keep: bool,
    gates: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Run every convolution, and give the result and the whole buffer.

    With `keep`, each dense block has its own run. Otherwise three runs are used over and over. `gates` is
    the forward pass's buffer, in a backward pass. The buffer ends with the carry planes: rounding each
    residual block's output would otherwise be the largest error in the network.
    """
    depth, backward = len(convs[0]["kernel"]), gates is not None
    strips = pack_mask(mask)
    banks = [
        pack(_layer(stack, 0, conv, backward), weights["kernel"], weights.get("bias"), stack.slope)
        for conv, weights in enumerate(convs)
    ]

    def start(block: int) -> int:
        return (block if keep else block % DENSE) * stack.run

    end = start(depth * DENSE)
    carry = end + stack.width if keep else DENSE * stack.run

    def place(step: int, dense: int, conv: int) -> Place:
        block = step * DENSE + dense
        if conv == CONVS - 1:
            return Place(block, start(block), start(block + 1), side=start(step * DENSE), carry=carry)
        gate = (depth * DENSE - 1 - block) * stack.run + stack.inputs(CONVS - 2 - conv)
        return Place(block, start(block), start(block) + stack.inputs(conv), side=gate)

    def residual_block(step: jax.Array, buffer: jax.Array) -> jax.Array:
        for dense, conv in np.ndindex(DENSE, CONVS):
            layer = _layer(stack, dense, conv, backward)
            first, second = (np.array(place(i, dense, conv), np.int32) for i in (0, 1))
            places = jnp.asarray(np.stack([first, second - first]))
            sides = gates if layer.gated else None
            buffer = convolution.convolve(layer, buffer, banks[conv], places, step, strips, sides)
        return buffer

    buffer = lax.empty((carry + stack.width, *planes.shape[1:]), planes.dtype)
    for first, initial in ((0, planes), (carry, jnp.zeros_like(planes))):
        buffer = lax.dynamic_update_slice_in_dim(buffer, initial, first, 0)
    buffer = lax.fori_loop(jnp.int32(0), jnp.int32(depth), residual_block, buffer)
    return buffer[end : end + stack.width], buffer


def _layer(stack: Stack, dense: int, conv: int, backward: bool) -> Layer:
    last = conv == CONVS - 1
    closing = last and dense == DENSE - 1
    return Layer(
        inputs=stack.inputs(conv),
        outputs=stack.outputs(conv) * PLANE,
        activated=not last and not backward,
        gated=not last and backward,
        skips=last + closing,
        residual_scale=stack.residual_scale,
        compensated=closing,
        in_place=True,
        descending=conv % 2 == 1,
    )


def _mirrored(stack: Stack, convs: list[Weights]) -> list[Weights]:
    """The convolutions of the backward pass: each gathers one feature's gradient from all its readers."""
    mirrored = []
    for conv in reversed(range(CONVS)):
        feature = slice(stack.inputs(conv - 1) * PLANE if conv else 0, stack.inputs(conv) * PLANE)
        readers = [weights["kernel"][..., feature, :] for weights in reversed(convs[conv:])]
        mirrored.append({"kernel": jnp.flip(mirror(jnp.concatenate(readers, -1)), (0, 1))})
    return mirrored


def _gradients(
    stack: Stack, convs: list[Weights], features: jax.Array, mask: Mask, gradient: jax.Array
) -> tuple[list[Weights], jax.Array]:
    """The gradients of `convs` and of the input, from the forward pass's buffer and the output's gradient."""
    gradient, mirrored = masked(gradient, mask), _mirrored(stack, convs)
    gradient, gradients = _sweep(stack, mirrored, gradient, mask, keep=True, gates=features)
    depth = len(convs[0]["kernel"])
    starts = np.arange(depth * DENSE) * stack.run
    # A run of gradients starts with those of the fifth convolution's outputs, and ends with the first's.
    owners = [conv for conv in reversed(range(CONVS)) for _ in range(stack.outputs(conv))]
    kernels = weight_gradients(
        features, gradients, np.stack([starts, starts[::-1]], 1), [stack.inputs(conv) for conv in owners]
    )
    totals = gradients.sum((1, 2, 3), dtype=jnp.float32)[: len(starts) * stack.run]
    totals = totals.reshape(-1, stack.run, PLANE)[::-1]
    columns = {"kernel": kernels, "bias": jnp.unstack(totals, axis=1)}

    def gather(conv: int, name: str) -> jax.Array:
        own = [column for column, owner in zip(columns[name], owners, strict=True) if owner == conv]
        # The sweep scales each branch on its way out, so inside it the gradients lack both residual scales.
        return stack.residual_scale**2 * jnp.concatenate(own, -1).reshape(convs[conv][name].shape)

    result = [{name: gather(conv, name) for name in weights} for conv, weights in enumerate(convs)]
    return result, gradient


def _alone(block: list[Weights]) -> list[Weights]:
    """One residual block's weights as a stack of depth one."""
    return jax.tree.map(lambda leaf: leaf[None], block)


def _forward(stack: Stack, convs: list[Weights], planes: jax.Array, mask: Mask) -> tuple[jax.Array, tuple]:
    if stack.remat:
        result, inputs = lax.scan(
            lambda x, block: (residual_blocks(stack, _alone(block), x, mask), x), planes, convs
        )
        return result, (convs, inputs, mask)
    result, features = _sweep(stack, convs, planes, mask, keep=True)
    return result, (convs, features, mask)


def _backward(stack: Stack, saved: tuple, gradient: jax.Array) -> tuple[list[Weights], jax.Array, None]:
    convs, kept, mask = saved
    if not stack.remat:
        return *_gradients(stack, convs, kept, mask, gradient), None

    def recompute(gradient: jax.Array, saved: tuple) -> tuple[jax.Array, list[Weights]]:
        block, planes = _alone(saved[0]), saved[1]
        _, features = _sweep(stack, block, planes, mask, keep=True)
        weights, gradient = _gradients(stack, block, features, mask, gradient)
        return gradient, jax.tree.map(lambda leaf: leaf[0], weights)

    gradient, weights = lax.scan(recompute, gradient, (convs, kept), reverse=True)
    return weights, gradient, None


residual_blocks.defvjp(_forward, _backward)
