"""The transformer's fast paths. Each computes what its plain definition does; see `ganjax.nn.dispatch`."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from ganjax.nn.compute import Compute
from ganjax.nn.fast.convolution import per_pixel

KEPT = "kept"
"""Marks the activations that are saved for the backward pass."""
_POLICY = jax.checkpoint_policies.save_only_these_names(KEPT)


def chunked(how: Compute, q: jax.Array, k: jax.Array, v: jax.Array, pattern: str, stride: int) -> jax.Array:
    """`attention.attend` as products of small blocks, with no score computed that a pattern hides wholly."""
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


def keeping_products(how: Compute, layer: Callable, remat: bool) -> Callable:
    """`networks.checkpointed`. Recomputing all but the products moves half as much memory."""
    return jax.checkpoint(layer, policy=None if remat else _POLICY, prevent_cse=how.platform == "cpu")


def unrolled(how: Compute, stacks: Any, repeated: bool) -> Callable | None:
    """`networks.scanning`, unrolled, with its slices taken here, outside any loop of the caller's.

    A CPU's loop copies each slice, and all that it has saved for the gradient, at every turn.
    """
    if how.platform != "cpu" or not repeated:
        return None
    count = len(jax.tree.leaves(stacks)[0])
    slices = [jax.tree.map(operator.itemgetter(i), stacks) for i in range(count)]
    return lambda body, carry: functools.reduce(body, slices, carry)


def one_hot(how: Compute, table: jax.Array, indices: jax.Array) -> jax.Array | None:
    """`networks.lookup` as a product, whose gradient is summed in float32 and without contended writes."""
    if table.dtype == jnp.float32 and how.platform == "cpu":
        return None
    return per_pixel(jax.nn.one_hot(indices.astype(jnp.int32), len(table), dtype=table.dtype), table)
