"""The Sparse Transformer's causal attention patterns (Child et al., 2019).

With query place i, key place j and stride S, a query sees:

    dense     j <= i
    local     0 <= i - j < S
    strided   j <= i, where S divides i - j
"""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ganjax.distaug import fast
from ganjax.nn.dense import einsum
from ganjax.nn.dispatch import replaceable

Pattern = Literal["dense", "local", "strided"]


@replaceable(fast.cudnn, fast.blocked, fast.chunked)
def attend(q: jax.Array, k: jax.Array, v: jax.Array, pattern: Pattern, stride: int) -> jax.Array:
    """`softmax(q k / sqrt(width)) v`, over the keys that a pattern lets each query see.

    Args:
        q, k, v: (batch, length, heads, width), with a length that is a multiple of the stride.
        pattern: which keys a query sees.
        stride: S.

    Returns:
        An array like `v`.
    """
    gap = jnp.arange(q.shape[1])[:, None] - jnp.arange(q.shape[1])
    causal = gap >= 0
    visible = {"dense": causal, "local": causal & (gap < stride), "strided": causal & (gap % stride == 0)}
    weights = _softmax(einsum("nihc,njhc->nhij", q, k), visible[pattern], q.shape[-1])
    return einsum("nhij,njhc->nihc", weights, v)


def _softmax(scores: jax.Array, visible: jax.Array, width: int) -> jax.Array:
    scaled = jnp.where(visible, scores, -jnp.inf).astype(jnp.float32) * width**-0.5
    return jax.nn.softmax(scaled).astype(scores.dtype)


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
        weights = _softmax(scores, count >= np.arange(window), width)
        return (weights[..., None] * values[layer, group]).sum(-2), Cache(keys, values)
