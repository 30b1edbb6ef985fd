"""ESRGAN+."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ganjax.esrgan.networks.generators.architecture import Layout
from ganjax.esrgan.networks.generators.initializers import HE
from ganjax.esrgan.networks.generators.rrdb import PYTORCH_GROWTH, RRDB
from ganjax.kernels.plain import masked
from ganjax.nn.layers import conv, leaky_relu
from ganjax.types import Params
from ganjax.weights.pytorch import KeyMap, State


class ESRGANPlus(RRDB):
    """RRDB with two shortcuts in each dense block.

    A 1x1 convolution of the block's input is added to its second features, and those to its fourth. The noise
    that the paper also injects is left out, as it is by the programs that run these models.

    Reference: Rakotonirina and Rasoanaivo, "ESRGAN+", 2020.
    """

    shortcuts = True

    @nn.nowrap
    def dense_block(self, x: jax.Array, layers: Params, mask: jax.Array | None) -> jax.Array:
        def grow(name: str, *features: jax.Array) -> jax.Array:
            return masked(leaky_relu(conv(jnp.concatenate(features, -1), **layers[name])), mask)

        first = grow("conv1", x)
        second = grow("conv2", x, first) + conv(x, **layers["conv1x1"])
        third = grow("conv3", x, first, second)
        fourth = grow("conv4", x, first, second, third) + second
        return conv(jnp.concatenate([x, first, second, third, fourth], -1), **layers["conv5"])

    @nn.nowrap
    def initial_blocks(self, key: jax.Array) -> Params:
        noise = jax.random.normal(jax.random.fold_in(key, 0), (self.depth, 3, 1, 1, self.width, self.growth))
        return {**super().initial_blocks(key), "conv1x1": {"kernel": noise * 0.1 * (HE / self.width) ** 0.5}}

    @nn.nowrap
    def key_map(self, layout: Layout) -> KeyMap:
        """Other programs know the shortcuts in ESRGAN's old layout only."""
        keys = [[f"model.1.sub.{i}.RDB{j}.conv1x1" for j in (1, 2, 3)] for i in range(self.depth)]
        return {**super().key_map("old"), "blocks/conv1x1": keys}

    @nn.nowrap
    def export_state(self, state: State, layout: Layout) -> State:
        exported = super().export_state({k: v for k, v in state.items() if ".conv1x1." not in k}, "old")
        spare = ((0, PYTORCH_GROWTH - self.growth), (0, 0), (0, 0), (0, 0))
        return {**exported, **{k: np.pad(v, spare) for k, v in state.items() if ".conv1x1." in k}}
