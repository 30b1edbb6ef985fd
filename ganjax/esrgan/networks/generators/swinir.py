"""SwinIR."""

from typing import Self

import flax.linen as nn
import jax

from ganjax.esrgan.networks.generators.architecture import Layout
from ganjax.esrgan.networks.generators.blocks import repeat
from ganjax.esrgan.networks.generators.transformer import SwinLayer, Transformer, detect_window, swin_buffers
from ganjax.types import require_positive
from ganjax.weights.pytorch import KeyMap, State, count

_BLOCK = "layers.{}.residual_group.blocks.{}"


class SwinIR(Transformer):
    """Groups of Swin layers, every second one with shifted windows. The defaults are the classical size.

    Reference: Liang et al., "SwinIR: Image Restoration Using Swin Transformer", 2021.

    Attributes:
        blocks: the layers in a group.
        window: the side of a window.
    """

    blocks: int = 6
    window: int = 8

    def __post_init__(self) -> None:
        require_positive(self, "blocks", "window")
        super().__post_init__()

    @property
    def size_multiple(self) -> int:
        return self.window

    @property
    def gain(self) -> float:
        """Files do not record it. The published JPEG models have 255, and they alone have windows of 7."""
        return 255.0 if self.window == 7 else 1.0

    @nn.nowrap
    def group(self, x: jax.Array, index: jax.Array) -> jax.Array:
        def block(h: jax.Array, i: jax.Array) -> jax.Array:
            return SwinLayer(self.heads, self.window, self.mlp_ratio, name="layer")(h, shifted=i % 2)

        return x + self.closing(repeat(block, self.blocks, x, name="blocks", remat=self.remat))

    @classmethod
    def detect(cls, state: State, scale: int | None) -> tuple[Self, int] | None:
        first = _BLOCK.format(0, 0)
        table = state.get(f"{first}.attn.relative_position_bias_table")
        if table is None or f"{first}.attn.qkv.weight" not in state or count(state, r".*\.overlap_attn\..*"):
            return None
        fields, channels = cls.detect_frame(state, f"{first}.mlp.fc1")
        blocks = count(state, _BLOCK.format(0, r"\d+") + r"\.norm1\.weight")
        return cls(**fields, **detect_window(table), blocks=blocks), channels

    @nn.nowrap
    def key_map(self, layout: Layout) -> KeyMap:
        return self.frame_keys({"blocks/layer": [f"residual_group.blocks.{i}" for i in range(self.blocks)]})

    @nn.nowrap
    def export_state(self, state: State, layout: Layout) -> State:
        state = {**state}
        for group in range(self.depth):
            for i in range(self.blocks):
                state |= swin_buffers(_BLOCK.format(group, i), self.window, shifted=i % 2 == 1)
        return state
