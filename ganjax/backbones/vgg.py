"""VGG's convolutions (Simonyan and Zisserman, 2015)."""

from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np

from ganjax.nn.layers import conv
from ganjax.types import Params

Pooling = Callable[[jax.Array], jax.Array]
"""What stands between two levels: the activation, and a halving of the sides."""
DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}


def convert(name: str, state: dict[str, np.ndarray]) -> Params:
    """Parameters from PyTorch's `features.N`, where activations and pooling take numbers too."""
    levels, index = [], 0
    for depth in DEPTHS[name]:
        names = [f"features.{index + 2 * i}" for i in range(depth)]
        levels.append([{"kernel": state[f"{n}.weight"], "bias": state[f"{n}.bias"]} for n in names])
        index += 2 * depth + 1
    return {"levels": levels}


def max_pool(x: jax.Array) -> jax.Array:
    """ReLU and 2x2 max pooling, by a reshape, whose gradient is much faster than a sliding window's."""
    n, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    return nn.relu(x.reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4)))


def features(params: Params, x: jax.Array, layer: int = -1, pool: Pooling = max_pool) -> list[jax.Array]:
    """The output of one convolution in each level: by default, the last."""
    found: list[jax.Array] = []
    for level in params["levels"]:
        outputs = [conv(pool(x) if found else x, **level[0])]
        for weights in level[1:]:
            outputs.append(conv(nn.relu(outputs[-1]), **weights))
        x = outputs[-1]
        found.append(outputs[layer])
    return found
