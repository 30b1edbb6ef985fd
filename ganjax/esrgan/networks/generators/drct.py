"""DRCT, the dense-residual-connected transformer."""

import math
from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.esrgan.networks.generators import attention
from ganjax.esrgan.networks.generators.architecture import Layout
from ganjax.esrgan.networks.generators.transformer import SwinLayer, Transformer, detect_window, swin_buffers
from ganjax.nn.layers import Conv, leaky_relu
from ganjax.types import require, require_positive
from ganjax.weights.pytorch import KeyMap, State

LAYERS = range(1, 6)


class DRCT(Transformer):
    """Groups like ESRGAN's dense block, with a Swin layer and a 1x1 convolution for each 3x3 one.

    Reference: Hsu et al., "DRCT: Saving Image Super-resolution away from Information Bottleneck", 2024.

    Attributes:
        window: the side of a window.
        growth: the channels that each layer of a group adds.
        shift: shifts the second and fourth layers' windows. A network trained on single windows does not.
    """

    window: int = 16
    growth: int = 32
    shift: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "growth")
        attention.require_window((self.window, self.window))
        super().__post_init__()
        for width in (self.width + k * self.growth for k in range(len(LAYERS))):
            heads = self._heads(width)
            require(width % heads == 0, f"this growth gives a layer {heads} heads for {width} channels")

    @property
    def size_multiple(self) -> int:
        return math.lcm(self.window, 16)

    @nn.nowrap
    def group(self, x: jax.Array, index: jax.Array) -> jax.Array:
        features, layer = x, nn.remat(SwinLayer, prevent_cse=False) if self.remat else SwinLayer
        for k in LAYERS:
            heads, ratio = self._heads(features.shape[-1]), self.mlp_ratio if k <= 3 else 1
            h = layer(heads, self.window, ratio, name=f"swin{k}")(features, self._shifted(k))
            if k < LAYERS[-1]:
                grown = leaky_relu(Conv(self.growth, 1, name=f"adjust{k}")(h))
                features = jnp.concatenate([features, grown], -1)
        return x + 0.2 * Conv(self.width, 1, name=f"adjust{k}")(h)

    @nn.nowrap
    def _heads(self, width: int) -> int:
        """The authors' rule, which at the published size gives 6, 4, 2, 6 and 4."""
        return self.heads - width % self.heads

    @nn.nowrap
    def _shifted(self, layer: int) -> bool:
        return self.shift and layer % 2 == 0

    @classmethod
    def detect(cls, state: State, scale: int | None) -> tuple[Self, int] | None:
        table = state.get("layers.0.swin1.attn.relative_position_bias_table")
        if table is None:
            return None
        fields, channels = cls.detect_frame(state, "layers.0.swin1.mlp.fc1")
        growth, shift = len(state["layers.0.adjust1.weight"]), "layers.0.swin2.attn_mask" in state
        return cls(**fields, **detect_window(table), growth=growth, shift=shift), channels

    @nn.nowrap
    def key_map(self, layout: Layout) -> KeyMap:
        return self.frame_keys({})

    @nn.nowrap
    def export_state(self, state: State, layout: Layout) -> State:
        self.require_exportable(["shuffle"], bottleneck=False)
        state = {**state}
        for group in range(self.depth):
            for k in LAYERS:
                state |= swin_buffers(f"layers.{group}.swin{k}", self.window, self._shifted(k))
        return state
