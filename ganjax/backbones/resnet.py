"""ResNet (He et al., 2016), with batch normalisation folded into the convolutions."""

import functools

import flax.linen as nn
import jax
import numpy as np

from ganjax.backbones.folding import fold_batch_norm
from ganjax.nn.layers import conv
from ganjax.types import Params, require

# Blocks in each stage, and convolutions in each block.
DEPTHS = {"resnet18": ((2, 2, 2, 2), 2), "resnet50": ((3, 4, 6, 3), 3)}


def convert(name: str, state: dict[str, np.ndarray]) -> Params:
    """Parameters from torchvision's keys."""
    stages, convolutions = DEPTHS[name]
    require(f"layer3.{stages[2]}.conv1.weight" not in state, f"the file holds a deeper network than {name}")

    folded = functools.partial(fold_batch_norm, state)

    def block(at: str) -> Params:
        projects = f"{at}.downsample.0.weight" in state
        return {
            "layers": [folded(f"{at}.conv{k + 1}", f"{at}.bn{k + 1}") for k in range(convolutions)],
            "shortcut": folded(f"{at}.downsample.0", f"{at}.downsample.1") if projects else None,
        }

    return {
        "stem": folded("conv1", "bn1"),
        "stages": [[block(f"layer{i}.{j}") for j in range(count)] for i, count in enumerate(stages, 1)],
    }


def features(params: Params, x: jax.Array) -> list[jax.Array]:
    """The outputs of the stem and of the four stages."""
    found = [conv(x, **params["stem"], stride=2)]
    x = nn.max_pool(found[0], (3, 3), (2, 2), ((1, 1), (1, 1)))
    for i, stage in enumerate(params["stages"]):
        for j, block in enumerate(stage):
            x = _block(block, nn.relu(x), stride=2 if i > 0 and j == 0 else 1)
        found.append(x)
    return found


def _block(params: Params, x: jax.Array, stride: int) -> jax.Array:
    *bottleneck, strided, last = params["layers"]
    h = nn.relu(conv(x, **bottleneck[0])) if bottleneck else x
    h = conv(nn.relu(conv(h, **strided, stride=stride)), **last)
    return h + (conv(x, **params["shortcut"], stride=stride) if params["shortcut"] else x)
