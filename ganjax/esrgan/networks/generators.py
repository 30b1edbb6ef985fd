"""The generators: RRDB (Wang et al., 2018) and Real-ESRGAN's compact network (Wang et al., 2021).

Both map float32 (batch, height, width, channels) to float32, and take their channel count from the input.
Repeated layers are stacked on a leading axis and scanned, so depth does not lengthen compilation.

`mask`, boolean and (batch, height, width, 1), marks the pixels that belong to a picture. The input must be
zero elsewhere, and every layer's output is zeroed there, so that pictures sharing a canvas come out as
each would alone. What the result holds outside the mask is undefined.
"""

import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from ganjax import config
from ganjax.esrgan.networks.dense_block import dense_block
from ganjax.kernels.plain import masked
from ganjax.nn import compute
from ganjax.nn.layers import conv, enlarging_conv, leaky_relu, nearest, pixel_shuffle, pixel_unshuffle
from ganjax.nn.resize import bicubic
from ganjax.types import Params, require, require_positive

HE = 2.0
PYTORCH = 1 / 3
"""Variances of initial weights, times fan-in: He's, and that of PyTorch's default."""


def _layer(key: jax.Array, inputs: int, outputs: int, variance: float, stack: tuple[int, ...] = ()) -> Params:
    noise = jax.random.normal(key, (math.prod(stack) * 9 * inputs * outputs,))
    kernel = noise.reshape(*stack, 3, 3, inputs, outputs) * math.sqrt(variance / (9 * inputs))
    return {"kernel": kernel, "bias": jnp.zeros((*stack, outputs))}


def _fused(network: nn.Module, name: str) -> Callable[..., jax.Array] | None:
    """The network's function on fused kernels, where they are in use and support it."""
    if not compute.current().kernels or network.is_initializing():
        return None
    from ganjax.esrgan.networks import fused

    return partial(getattr(fused, name), network) if fused.supports(network) else None


class RRDB(nn.Module):
    """Residual-in-residual dense blocks, then nearest-neighbour enlargements with a convolution each."""

    scale: int = 4
    width: int = 64
    growth: int = 32
    depth: int = 23
    residual_scale: float = 0.2
    use_bias: bool = True
    out_channels: int | None = None
    """None for as many as the input has."""
    unshuffle: int = 1
    """Folds squares of this side into channels first, as Real-ESRGAN's x2 (2) and x1 (4) models do."""
    remat: bool = config.free(False)
    """Recomputes each block in the backward pass, to save memory."""

    def __post_init__(self) -> None:
        require(self.scale in (1, 2, 3, 4, 8, 16), f"scale must be 1, 2, 3, 4, 8 or 16, not {self.scale}")
        allowed = (1,) if self.scale == 3 else (1, 2, 4)
        require(self.unshuffle in allowed, f"unshuffle must be in {allowed}, not {self.unshuffle}")
        require_positive(self, "width", "growth", "depth", "out_channels")
        super().__post_init__()

    @property
    def factors(self) -> tuple[int, ...]:
        """The enlargements that follow the trunk."""
        return (3,) if self.scale == 3 else (2,) * int(math.log2(self.scale * self.unshuffle))

    @property
    def reach(self) -> int:
        """How many input pixels away an output pixel can see."""
        return (15 * self.depth + 4) * self.unshuffle

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        channels = self.out_channels or x.shape[-1]
        x = pixel_unshuffle(x, self.unshuffle)
        mask = None if mask is None else mask[:, :: self.unshuffle, :: self.unshuffle]
        params = self._declare(x.shape[-1], channels)
        if fused := _fused(self, "rrdb"):
            return fused(params, x, mask)

        h = masked(conv(x, **params["first"]), mask)
        h = masked(h + conv(self._trunk(h, params["blocks"], mask), **params["trunk"]), mask)
        for i, factor in enumerate(self.factors, 1):
            mask = None if mask is None else nearest(mask, factor)
            h = masked(leaky_relu(enlarging_conv(h, **params[f"up{i}"], scale=factor)), mask)
        h = masked(leaky_relu(conv(h, **params["hr"])), mask)
        return conv(h, **params["last"]).astype(jnp.float32)

    @nn.nowrap
    def _trunk(self, h: jax.Array, blocks: Params, mask: jax.Array | None) -> jax.Array:
        def block(x: jax.Array, layers: list[Params]) -> tuple[jax.Array, None]:
            h = x
            for j in range(3):
                kernels = [layer["kernel"][j] for layer in layers]
                biases = [
                    layer["bias"][j] if self.use_bias else jnp.zeros(kernel.shape[-1], x.dtype)
                    for layer, kernel in zip(layers, kernels, strict=True)
                ]
                h = masked(h + self.residual_scale * dense_block(h, kernels, biases, mask), mask)
            return x + self.residual_scale * h, None

        layers = jax.tree.map(lambda p: p.astype(h.dtype), [blocks[f"conv{k}"] for k in range(1, 6)])
        return lax.scan(jax.checkpoint(block) if self.remat else block, h, layers)[0]

    @nn.nowrap
    def _declare(self, inputs: int, outputs: int) -> Params:
        def layer(
            key: jax.Array, inputs: int, outputs: int, variance: float = PYTORCH, *stack: int
        ) -> Params:
            params = _layer(key, inputs, outputs, variance, stack)
            return params if self.use_bias else {"kernel": params["kernel"]}

        def blocks(key: jax.Array) -> Params:
            widths = [(self.width + k * self.growth, self.growth if k < 4 else self.width) for k in range(5)]
            return {
                f"conv{k}": layer(jax.random.fold_in(key, k), *pair, 0.1**2 * HE, self.depth, 3)
                for k, pair in enumerate(widths, 1)
            }

        square = ["trunk", *(f"up{i + 1}" for i in range(len(self.factors))), "hr"]
        return {
            "first": self.param("first", layer, inputs, self.width),
            "blocks": self.param("blocks", blocks),
            **{name: self.param(name, layer, self.width, self.width) for name in square},
            "last": self.param("last", layer, self.width, outputs),
        }


class Compact(nn.Module):
    """A plain stack of convolutions and PReLUs that predicts what nearest-neighbour enlargement lacks."""

    scale: int = 4
    width: int = 64
    depth: int = 16
    remat: bool = config.free(False)
    """Recomputes each layer in the backward pass, to save memory."""

    def __post_init__(self) -> None:
        require_positive(self, "scale", "width", "depth")
        super().__post_init__()

    @property
    def reach(self) -> int:
        """How many input pixels away an output pixel can see."""
        return self.depth + 2

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        params = self._declare(x.shape[-1])
        if fused := _fused(self, "compact"):
            return fused(params, x, mask)

        def layer(h: jax.Array, p: Params) -> tuple[jax.Array, None]:
            h = conv(h, p["kernel"], p["bias"], direct=True)  # so that tiles equal the whole, bit for bit
            return masked(leaky_relu(h, p["slope"]), mask), None

        h, _ = layer(x, params["first"])
        unroll = compute.current().platform == "cpu"  # a loop would copy what the gradient needs
        h, _ = lax.scan(jax.checkpoint(layer) if self.remat else layer, h, params["body"], unroll=unroll)
        return pixel_shuffle(conv(h, **params["last"], direct=True) + x.repeat(self.scale**2, -1), self.scale)

    @nn.nowrap
    def _declare(self, channels: int) -> Params:
        def activated(key: jax.Array, inputs: int, *stack: int) -> Params:
            slope = jnp.full((*stack, self.width), 0.25, jnp.float32)
            return {**_layer(key, inputs, self.width, HE / (1 + 0.25**2), stack), "slope": slope}

        def centred(key: jax.Array) -> Params:
            params = activated(key, channels)
            return {**params, "bias": -0.5 * params["kernel"].sum((0, 1, 2))}  # mid-grey gives zero

        return {
            "first": self.param("first", centred),
            "body": self.param("body", activated, self.width, self.depth),
            "last": self.param("last", _layer, self.width, channels * self.scale**2, 0.0),
        }


class Bicubic(nn.Module):
    """MATLAB's bicubic enlargement: the baseline of every paper, and a generator without parameters."""

    scale: int = 4

    def __post_init__(self) -> None:
        require_positive(self, "scale")
        super().__post_init__()

    def __call__(self, x: jax.Array) -> jax.Array:
        return bicubic(x, x.shape[1] * self.scale, x.shape[2] * self.scale)
