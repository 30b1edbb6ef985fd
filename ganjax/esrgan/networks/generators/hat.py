"""HAT, the hybrid attention transformer."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ganjax.esrgan.networks.generators import attention, upsamplers
from ganjax.esrgan.networks.generators.architecture import Layout
from ganjax.esrgan.networks.generators.blocks import SMALL, average_pixel, layer_norm, linear, repeat
from ganjax.esrgan.networks.generators.transformer import (
    Transformer,
    WindowAttention,
    detect_window,
    feed_forward,
)
from ganjax.nn.layers import Conv, gelu
from ganjax.types import require, require_positive
from ganjax.weights.pytorch import KeyMap, State, count, nest

CONV_SCALE = 0.01
"""The weight of the convolutions beside each window attention, which files do not record."""


def overlapping_positions(window: int, overlap: int) -> np.ndarray:
    """The row of the bias table for each pixel of a window and each of the larger window around it.

    The authors' offset makes many rows negative. These count from the table's end, as trained weights expect.
    """
    large = window + 2 * overlap
    distances = attention.pixels((large, large)) - attention.pixels((window, window))[:, None]
    return (distances + window - large + 1) @ (window + large - 1, 1)


class OverlappingLayer(nn.Module):
    """A transformer layer whose windows take their keys and values from larger ones, with zeros outside."""

    heads: int
    window: int
    overlap: int
    mlp_ratio: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        n, height, width, channels = x.shape
        window, large = (self.window, self.window), self.window + 2 * self.overlap
        query, pairs = jnp.split(linear(3 * channels, "qkv")(layer_norm("norm1")(x)), [channels], -1)
        pairs = jnp.pad(pairs, ((0, 0), (self.overlap,) * 2, (self.overlap,) * 2, (0, 0)))
        rows, columns = (
            np.arange(0, side, self.window)[:, None] + np.arange(large) for side in (height, width)
        )
        pairs = pairs[:, rows[:, None, :, None], columns[:, None]].reshape(n, -1, large**2, 2 * channels)

        table = self.param(
            "relative_position_bias_table", SMALL, ((self.window + large - 1) ** 2, self.heads)
        )
        bias = attention.position_bias(table, overlapping_positions(self.window, self.overlap))
        key, value = jnp.split(pairs, 2, -1)
        attended = attention.attend(attention.partition(query, window), key, value, self.heads, bias)
        x += linear(channels, "proj")(attention.merge(attended, window, (height, width)))
        return feed_forward(x, self.mlp_ratio)


class HAT(Transformer):
    """SwinIR with channel attention beside each window attention, and an overlapping layer in each group.

    Reference: Chen et al., "Activating More Pixels in Image Super-Resolution Transformer", 2023.

    Attributes:
        blocks: the hybrid blocks in a group.
        window: the side of a window.
        overlap: how far the overlapping layer sees beyond each side of its window.
        conv_width: the channels between a block's two convolutions.
        squeeze_width: the channels inside its channel attention.
    """

    blocks: int = 6
    window: int = 16
    overlap: int = 4
    conv_width: int = 60
    squeeze_width: int = 6

    def __post_init__(self) -> None:
        require_positive(self, "blocks", "conv_width", "squeeze_width")
        attention.require_window((self.window, self.window))
        require(0 <= self.overlap <= self.window, f"overlap must be from 0 to the window, not {self.overlap}")
        super().__post_init__()

    @property
    def size_multiple(self) -> int:
        return self.window

    @property
    def floats_per_pixel(self) -> int:
        """Some sixteen maps and the overlapping layer's logits, unless the upsampler needs more."""
        logits = self.heads * (self.window + 2 * self.overlap) ** 2
        return max(16 * self.width + logits, 3 * upsamplers.WIDTH * self.scale**2)

    @nn.nowrap
    def group(self, x: jax.Array, index: jax.Array) -> jax.Array:
        h = repeat(self._block, self.blocks, x, name="blocks", remat=self.remat)
        layer = nn.remat(OverlappingLayer, prevent_cse=False) if self.remat else OverlappingLayer
        h = layer(self.heads, self.window, self.overlap, self.mlp_ratio, name="overlapping")(h)
        return x + self.closing(h)

    @nn.nowrap
    def _block(self, x: jax.Array, index: jax.Array) -> jax.Array:
        h = layer_norm("norm1")(x)
        convolved = Conv(self.width, name="widen")(gelu(Conv(self.conv_width, name="narrow")(h)))
        squeezed = nn.relu(Conv(self.squeeze_width, 1, name="squeeze")(average_pixel(convolved)))
        convolved *= nn.sigmoid(Conv(self.width, 1, name="excite")(squeezed))
        x += WindowAttention(self.heads, self.window, name="attn")(h, index % 2) + CONV_SCALE * convolved
        return feed_forward(x, self.mlp_ratio)

    @classmethod
    def detect(cls, state: State, scale: int | None) -> tuple[Self, int] | None:
        group = "layers.0.residual_group"
        overlapping = state.get(f"{group}.overlap_attn.relative_position_bias_table")
        if overlapping is None:
            return None
        fields, channels = cls.detect_frame(state, f"{group}.blocks.0.mlp.fc1")
        fields |= detect_window(state[f"{group}.blocks.0.attn.relative_position_bias_table"])
        network = cls(
            **fields,
            blocks=count(state, rf"{group}\.blocks\.\d+\.norm1\.weight"),
            overlap=attention.table_window(overlapping) - fields["window"],
            conv_width=len(state[f"{group}.blocks.0.conv_block.cab.0.weight"]),
            squeeze_width=len(state[f"{group}.blocks.0.conv_block.cab.3.attention.1.weight"]),
        )
        return network, channels

    @nn.nowrap
    def key_map(self, layout: Layout) -> KeyMap:
        numbers = {"narrow": "0", "widen": "2", "squeeze": "3.attention.1", "excite": "3.attention.3"}
        block = {ours: f"conv_block.cab.{number}" for ours, number in numbers.items()}
        blocks = nest("blocks", [f"residual_group.blocks.{i}" for i in range(self.blocks)], block)
        return self.frame_keys({**blocks, "overlapping": "residual_group.overlap_attn"})

    @nn.nowrap
    def export_state(self, state: State, layout: Layout) -> State:
        self.require_exportable(["shuffle"], bottleneck=False)
        return {
            **state,
            "relative_position_index_SA": attention.relative_positions((self.window, self.window)),
            "relative_position_index_OCA": overlapping_positions(self.window, self.overlap),
        }
