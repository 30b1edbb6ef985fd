"""DAT, the dual aggregation transformer."""

import math
from functools import partial
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ganjax.esrgan.networks.generators import attention
from ganjax.esrgan.networks.generators.architecture import Layout
from ganjax.esrgan.networks.generators.attention import Window
from ganjax.esrgan.networks.generators.blocks import (
    average_pixel,
    depthwise,
    layer_norm,
    linear,
    repeat,
)
from ganjax.esrgan.networks.generators.transformer import Transformer, stored_mask, widened
from ganjax.nn.layers import Conv, gelu
from ganjax.types import require, require_positive
from ganjax.weights.pytorch import KeyMap, State, count, nest


def distances(window: Window) -> np.ndarray:
    """The (rows, columns) of each distance within a window, in the order of a bias table."""
    return (attention.pixels(attention.table_size(window)) - window + 1).astype(np.float32)


class FrozenBatchNorm(nn.Module):
    """BatchNorm that keeps its statistics in training too, where batches are too small to estimate them."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale, var = (self.param(name, nn.initializers.ones, x.shape[-1:]) for name in ("scale", "var"))
        bias, mean = (self.param(name, nn.initializers.zeros, x.shape[-1:]) for name in ("bias", "mean"))
        mean, var = jax.lax.stop_gradient((mean, var))
        return (x - mean) * (scale * jax.lax.rsqrt(var + 1e-5)) + bias


class Gate(nn.Module):
    """Weights between 0 and 1, from two 1x1 convolutions."""

    hidden: int
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = gelu(FrozenBatchNorm(name="norm")(Conv(self.hidden, 1, name="squeeze")(x)))
        return nn.sigmoid(Conv(self.features, 1, name="excite")(h))


class PositionBias(nn.Module):
    """A bias table that a small network computes from the distances (Wang et al., 2022)."""

    hidden: int
    heads: int

    @nn.compact
    def __call__(self, window: Window) -> jax.Array:
        h = linear(self.hidden, "pos_proj")(distances(window))
        for i, features in enumerate((self.hidden, self.hidden, self.heads), 1):
            h = linear(features, f"linear{i}")(nn.relu(layer_norm(f"norm{i}")(h)))
        return h


class Layer(nn.Module):
    """Attention beside a depthwise convolution of its values, each gating the other; then a gated MLP."""

    heads: int
    mlp_ratio: float
    window: Window | None
    """None for attention among channels."""

    @nn.compact
    def __call__(self, x: jax.Array, shifted: Any = False) -> jax.Array:
        n, *_, width = x.shape
        qkv = linear(3 * width, "qkv")(layer_norm("norm1")(x))
        local = gelu(FrozenBatchNorm(name="local_norm")(depthwise(qkv[..., 2 * width :], "local")))
        # The branch that works across pixels gates the other's pixels, and has its channels gated in return.
        if self.window:
            spatial, other = self._window_attention(qkv, self.window, shifted), local
        else:
            temperature = self.param("temperature", nn.initializers.ones, (self.heads, 1, 1))
            attended = attention.channel_attention(qkv.reshape(n, -1, 3 * width), temperature)
            spatial, other = local, attended.reshape(x.shape)
        channel_gate = Gate(width // 8, width, name="channel_gate")(average_pixel(other))
        pixel_gate = Gate(width // 16, 1, name="pixel_gate")(spatial)
        x += linear(width, "proj")(spatial * channel_gate + other * pixel_gate)

        h = gelu(linear(widened(width, self.mlp_ratio), "widen")(layer_norm("norm2")(x)))
        h, gate = jnp.split(h, 2, -1)
        return x + linear(width, "narrow")(h * depthwise(layer_norm("gate_norm")(gate), "gate"))

    @nn.nowrap
    def _window_attention(self, qkv: jax.Array, window: Window, shifted: Any) -> jax.Array:
        """Half the heads see through the window, and half through its transpose. Padding is zeros."""
        _, height, width, channels = qkv.shape
        multiple = math.lcm(*window)
        qkv = jnp.pad(qkv, ((0, 0), (0, -height % multiple), (0, -width % multiple), (0, 0)))
        parts, halves = jnp.split(qkv, 6, -1), []
        for i, shape in enumerate((window, window[::-1])):
            table = PositionBias(channels // 96, self.heads // 2, name=f"bias{i}")(shape)
            halves.append(attention.window_attention(jnp.concatenate(parts[i::2], -1), table, shape, shifted))
        return jnp.concatenate(halves, -1)[:, :height, :width]


class DAT(Transformer):
    """Groups in which attention within rectangular windows alternates with attention among channels.

    Reference: Chen et al., "Dual Aggregation Transformer for Image Super-Resolution", 2023.

    Attributes:
        blocks: the layers in a group, of both kinds together.
        window: the height and width of a window. Half the heads use its transpose.
    """

    mlp_ratio: float = 4.0
    blocks: int = 6
    window: tuple[int, int] = (8, 32)

    def __post_init__(self) -> None:
        require_positive(self, "blocks")
        require(self.blocks % 2 == self.heads % 2 == 0, "blocks and heads must be even")
        require(self.width >= 32, f"width must be at least 32, not {self.width}")
        require(widened(self.width, self.mlp_ratio) % 2 == 0, "width times mlp_ratio must be even")
        attention.require_window(self.window)
        super().__post_init__()

    @nn.nowrap
    def group(self, x: jax.Array, index: jax.Array) -> jax.Array:
        def pair(h: jax.Array, i: jax.Array) -> jax.Array:
            layer = partial(Layer, self.heads, self.mlp_ratio)
            return layer(None, name="channel")(layer(self.window, name="spatial")(h, (index + i) % 2))

        return x + self.closing(repeat(pair, self.blocks // 2, x, name="pairs", remat=self.remat))

    @classmethod
    def detect(cls, state: State, scale: int | None) -> tuple[Self, int] | None:
        if "layers.0.blocks.0.attn.spatial_interaction.0.weight" not in state:
            return None
        fields, channels = cls.detect_frame(state, "layers.0.blocks.0.ffn.fc1")
        height, width = state["layers.0.blocks.0.attn.attns.0.rpe_biases"][-1] + 1
        network = cls(
            **fields,
            heads=len(state["layers.0.blocks.1.attn.temperature"]),
            blocks=count(state, r"layers\.0\.blocks\.\d+\.norm1\.weight"),
            window=(int(height), int(width)),
        )
        return network, channels

    @nn.nowrap
    def key_map(self, layout: Layout) -> KeyMap:
        layer = {name: f"attn.{name}" for name in ("qkv", "proj", "temperature")}
        layer |= {"local": "attn.dwconv.0", "local_norm": "attn.dwconv.1"}
        layer |= {"widen": "ffn.fc1", "gate_norm": "ffn.sg.norm", "gate": "ffn.sg.conv", "narrow": "ffn.fc2"}
        layer |= nest(
            "channel_gate", "attn.channel_interaction", {"squeeze": "1", "norm": "2", "excite": "4"}
        )
        layer |= nest("pixel_gate", "attn.spatial_interaction", {"squeeze": "0", "norm": "1", "excite": "3"})
        bias = {f"norm{i}": f"pos{i}.0" for i in (1, 2, 3)} | {f"linear{i}": f"pos{i}.2" for i in (1, 2, 3)}
        layer |= nest("bias0", "attn.attns.0.pos", bias) | nest("bias1", "attn.attns.1.pos", bias)
        blocks = [f"blocks.{i}" for i in range(self.blocks)]
        group = nest("pairs/spatial", blocks[::2], layer) | nest("pairs/channel", blocks[1::2], layer)
        return {**self.frame_keys(group), "first_norm": "before_RG.1"}

    @nn.nowrap
    def export_state(self, state: State, layout: Layout) -> State:
        self.require_exportable(["shuffle", "direct"])
        state = {**state}
        for group, pair in np.ndindex(self.depth, self.blocks // 2):
            layer = f"layers.{group}.blocks.{2 * pair}.attn"
            for i, window in enumerate((self.window, self.window[::-1])):
                state[f"{layer}.attns.{i}.rpe_biases"] = distances(window)
                state[f"{layer}.attns.{i}.relative_position_index"] = attention.relative_positions(window)
                if (group + pair) % 2:
                    state[f"{layer}.attn_mask_{i}"] = stored_mask(window)
        return state
