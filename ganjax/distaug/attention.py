"""The Sparse Transformer's causal attention patterns (Child et al., 2019), as plain matrix products.

With query place i, key place j and stride S, a query sees:

    dense     j <= i
    local     0 <= i - j < S
    strided   j <= i, where S divides i - j
"""

import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

Pattern = Literal["dense", "local", "strided"]
KEPT = "kept"
"""Marks the activations that are saved for the backward pass."""


def attend(q: jax.Array, k: jax.Array, v: jax.Array, pattern: Pattern, stride: int) -> jax.Array:
    """Attention over (batch, length, heads, width) arrays whose length is a multiple of the stride."""
    batch, length, heads, _ = v.shape
    chunk = length if pattern == "dense" else stride
    # Strided attention is dense attention down each column of the (rows, stride) grid.
    axes = (0, 3, 2, 1, 4) if pattern == "strided" else (0, 3, 1, 2, 4)
    q, k, v = (x.reshape(batch, -1, chunk, heads, x.shape[-1]).transpose(axes) for x in (q, k, v))
    causal = np.tri(q.shape[3], dtype=bool)
    if pattern != "local":
        y = _softmax(jnp.where(causal, q @ k.mT, -jnp.inf), q.shape[-1]) @ v
    else:
        # A query sees its own chunk up to itself, and the rest of the chunk before. The two triangles fit in
        # one square, so no part of the softmax is spent on masked scores.
        first = (np.arange(q.shape[2]) == 0)[:, None, None]
        earlier = jnp.where(first, -jnp.inf, q @ _previous(k).mT)
        weights = _softmax(jnp.where(causal, q @ k.mT, earlier), q.shape[-1])
        y = jnp.where(causal, weights, 0) @ v + jnp.where(causal, 0, weights) @ _previous(v)
    return y.transpose(np.argsort(axes)).reshape(batch, length, heads, -1)


def _previous(x: jax.Array) -> jax.Array:
    return jnp.pad(x[:, :, :-1], ((0, 0), (0, 0), (1, 0), (0, 0), (0, 0)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _softmax(scores: jax.Array, width: int) -> jax.Array:
    """Of scores scaled for queries of this width. Its gradient needs only the result."""
    return jax.nn.softmax(scores.astype(jnp.float32) * width**-0.5).astype(scores.dtype)


def _softmax_gradient(width: int, weights: jax.Array, dy: jax.Array) -> tuple[jax.Array]:
    centred = dy - (dy * weights).sum(-1, keepdims=True, dtype=jnp.float32)
    return ((weights * centred * width**-0.5).astype(dy.dtype),)


_softmax.defvjp(
    lambda scores, width: (checkpoint_name(_softmax(scores, width), KEPT),) * 2, _softmax_gradient
)


class Cache(NamedTuple):
    """Keys and values for several layers of one pattern: (layers, groups, batch, heads, window, width).

    Only what a later query can see is kept. A query reads one group: a column of the grid if strided, and
    otherwise the only one. A local window is a ring of the last S tokens.
    """

    keys: jax.Array
    values: jax.Array

    @classmethod
    def empty(
        cls, pattern: Pattern, stride: int, length: int, layers: int, k: jax.Array, v: jax.Array
    ) -> "Cache":
        """Room for `length` tokens whose keys and values are like `k` and `v`: (batch, heads, width)."""
        shapes = {"dense": (1, length), "local": (1, stride), "strided": (stride, -(-length // stride))}
        groups, window = shapes[pattern]
        return cls(*(jnp.zeros((layers, groups, *x.shape[:2], window, x.shape[2]), x.dtype) for x in (k, v)))

    def attend(
        self, layer: jax.Array, place: jax.Array, q: jax.Array, k: jax.Array, v: jax.Array
    ) -> tuple[jax.Array, "Cache"]:
        """Attention for the one token at `place`, and the cache with that token added."""
        _, groups, _, _, window, width = self.keys.shape
        count, group = jnp.divmod(place, groups)
        keys, values = (
            lax.dynamic_update_slice(
                old, new[None, None, :, :, None], (layer, group, 0, 0, count % window, 0)
            )
            for old, new in zip(self, (k, v), strict=True)
        )
        scores = (q[:, :, None] * keys[layer, group]).sum(-1)
        weights = _softmax(jnp.where(np.arange(window) <= count, scores, -jnp.inf), width)
        return (weights[..., None] * values[layer, group]).sum(-2), Cache(keys, values)
