"""DINOv2's vision transformers (Oquab et al., 2024), small, base and large, up to their class token."""

import itertools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ganjax.nn.layers import gelu
from ganjax.types import Params, require

SIZE, PATCH, HEAD_WIDTH = 224, 14, 64
_RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection.": "patch_embed.proj.",
    "encoder.layer.": "blocks.",
    "layernorm.": "norm.",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
}
"""The original's and timm's names for those of the `transformers` library."""


def convert(state: dict[str, np.ndarray]) -> Params:
    """Parameters for pictures of 224 pixels, from the keys of `transformers`, timm or the original."""
    state = _original_keys(state)
    require(not any("reg" in key for key in state), "DINOv2 with registers is not supported")

    def dense(name: str, gain: np.ndarray | float = 1.0) -> Params:
        return {"kernel": state[f"{name}.weight"].T * gain, "bias": state[f"{name}.bias"] * gain}

    def norm(name: str) -> Params:
        return {"scale": state[f"{name}.weight"], "bias": state[f"{name}.bias"]}

    def block(at: str) -> Params:
        return {
            "norm1": norm(f"{at}.norm1"),
            "qkv": dense(f"{at}.attn.qkv"),
            "mix": dense(f"{at}.attn.proj", state[f"{at}.ls1.gamma"]),
            "norm2": norm(f"{at}.norm2"),
            "widen": dense(f"{at}.mlp.fc1"),
            "narrow": dense(f"{at}.mlp.fc2", state[f"{at}.ls2.gamma"]),
        }

    positions, kernel = state["pos_embed"][0], state["patch_embed.proj.weight"]
    depth = next(i for i in itertools.count(1) if f"blocks.{i}.norm1.weight" not in state)
    return {
        "patch": {"kernel": kernel.reshape(PATCH * PATCH * 3, -1), "bias": state["patch_embed.proj.bias"]},
        "token": state["cls_token"][0] + positions[:1],
        "positions": _resample(positions[1:], SIZE // PATCH),
        "blocks": [block(f"blocks.{i}") for i in range(depth)],
        "norm": norm("norm"),
    }


def embed(params: Params, x: jax.Array) -> jax.Array:
    """The class token of each normalised RGB picture, of any size."""
    n, side = x.shape[0], SIZE // PATCH
    x = jax.image.resize(x, (n, SIZE, SIZE, 3), "cubic")
    x = x.reshape(n, side, PATCH, side, PATCH * 3).swapaxes(2, 3).reshape(n, side * side, -1)
    x = _dense(params["patch"], x) + params["positions"]
    x = jnp.concatenate([jnp.broadcast_to(params["token"], (n, 1, x.shape[-1])), x], 1)
    for block in params["blocks"][:-1]:
        x = _block(block, x)
    return _norm(params["norm"], _block(params["blocks"][-1], x, tokens=1)[:, 0])


def _block(params: Params, x: jax.Array, tokens: int | None = None) -> jax.Array:
    """The output for all tokens, or only for the first so many."""
    qkv = _dense(params["qkv"], _norm(params["norm1"], x))
    query, key, value = qkv.reshape(*x.shape[:2], 3, -1, HEAD_WIDTH).transpose(2, 0, 3, 1, 4)
    x, query = x[:, :tokens], query[:, :, :tokens]
    weights = nn.softmax(jnp.matmul(query / math.sqrt(HEAD_WIDTH), key.mT, precision="highest"))
    attended = jnp.matmul(weights, value, precision="highest").swapaxes(1, 2).reshape(x.shape)
    x += _dense(params["mix"], attended)
    hidden = _dense(params["widen"], _norm(params["norm2"], x))
    return x + _dense(params["narrow"], gelu(hidden))


def _dense(params: Params, x: jax.Array) -> jax.Array:
    return jnp.matmul(x, params["kernel"], precision="highest") + params["bias"]


def _norm(params: Params, x: jax.Array) -> jax.Array:
    return (
        jax.nn.standardize(x, variance=x.var(-1, keepdims=True), epsilon=1e-6) * params["scale"]
        + params["bias"]
    )


def _original_keys(state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    renamed = {}
    for key, value in state.items():
        if "attention.attention.query" in key:
            parts = [state[key.replace("query", part)] for part in ("query", "key", "value")]
            key, value = key.replace("attention.attention.query", "attn.qkv"), np.concatenate(parts)
        for theirs, ours in _RENAMED.items():
            key = key.replace(theirs, ours)
        renamed[key] = value
    return renamed


def _resample(positions: np.ndarray, side: int) -> np.ndarray:
    """A square grid of embeddings at another size, by PyTorch's bicubic: a = -0.75, with no smoothing."""
    old = math.isqrt(len(positions))
    centres = (np.arange(side)[:, None] + 0.5) * old / side - 0.5
    sources = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = abs(sources - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((side, old), np.float32)
    np.add.at(matrix, (np.arange(side)[:, None], sources.clip(0, old - 1)), weights)
    grid = np.einsum("ay,yxc,bx->abc", matrix, positions.reshape(old, old, -1), matrix, optimize=True)
    return grid.reshape(side * side, -1)
