"""The transformer's fast paths. Each computes what its plain definition does; see `ganjax.nn.dispatch`."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from ganjax.kernels.planes import pad_to_multiple
from ganjax.nn.compute import AMPERE, Compute, exact
from ganjax.nn.fast.convolution import per_pixel

KEPT = "kept"
"""Marks the activations that are saved for the backward pass."""
_POLICY = jax.checkpoint_policies.save_only_these_names(KEPT)

SHORT = 256
"""Scores are stored only where a query sees at most this many keys, so memory is linear in the length."""
BLOCK = 128
"""The most queries, and keys, that `blocked` takes at a time."""


def cudnn(
    how: Compute, q: jax.Array, k: jax.Array, v: jax.Array, pattern: str, stride: int
) -> jax.Array | None:
    """`attention.attend` over many keys by cuDNN, whose heads have one width: a multiple of 8 to 128."""
    shape, scale = v.shape, q.shape[-1] ** -0.5
    width = -(-max(q.shape[-1], shape[-1]) // 8) * 8
    (q, k, v), window = _as_window((q, k, v), pattern, stride)
    if window <= SHORT or width > 128 or how.dtype == "float32" or (how.capability or 0) < AMPERE:
        return None
    y = jax.nn.dot_product_attention(
        *(pad_to_multiple(x, width) for x in (q, k, v)),
        scale=scale,
        is_causal=True,
        local_window_size=(window - 1, 0) if window < q.shape[1] else None,
        implementation="cudnn",
    )
    return y[..., : shape[-1]].reshape(shape)


def blocked(
    how: Compute, q: jax.Array, k: jax.Array, v: jax.Array, pattern: str, stride: int
) -> jax.Array | None:
    """`attention.attend` over many keys, a block of scores at a time, which the backward pass computes again.

    Reference: Dao et al., "FlashAttention", 2022.
    """
    shape = v.shape
    (q, k, v), window = _as_window((q, k, v), pattern, stride)
    if window <= SHORT:
        return None
    batch, length, heads, _ = v.shape
    count = -(-length // BLOCK)
    block = -(-length // count // 8) * 8
    # The padding comes last, so that no real query sees it.
    q, k, v = (
        pad_to_multiple(x, block, 1).reshape(batch, -1, block, heads, x.shape[-1]).transpose(1, 0, 3, 2, 4)
        for x in (q, k, v)
    )
    y = _blocks(window, q, k, v)
    return lax.collapse(y.transpose(1, 0, 3, 2, 4), 1, 3)[:, :length].reshape(shape)


def _as_window(qkv: tuple[jax.Array, ...], pattern: str, stride: int) -> tuple[tuple[jax.Array, ...], int]:
    """Any pattern as attention to the last so many keys. Each column of the strided grid becomes heads."""
    if pattern == "strided":
        qkv = tuple(x.reshape(len(x), -1, stride * x.shape[2], x.shape[3]) for x in qkv)
    return qkv, stride if pattern == "local" else qkv[0].shape[1]


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a.astype(b.dtype), b, precision=exact(b), preferred_element_type=jnp.float32)


def _scores(window: int, q: jax.Array, k: jax.Array, blocks_apart: jax.Array) -> jax.Array:
    block = q.shape[-2]
    gap = blocks_apart * block + jnp.arange(block)[:, None] - jnp.arange(block)
    return jnp.where((gap >= 0) & (gap < window), _product(q, k.mT) * q.shape[-1] ** -0.5, -jnp.inf)


def _seen(window: int, block: int, i: jax.Array) -> jax.Array:
    """How many blocks of keys block `i` of queries sees, from its own backwards."""
    return jnp.minimum(i, (window + block - 2) // block) + 1


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _blocks(window: int, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    """Attention on (blocks, batch, heads, block, width)."""
    return _forward(window, q, k, v)[0]


def _forward(window: int, q: jax.Array, k: jax.Array, v: jax.Array) -> tuple[jax.Array, tuple]:
    def queries(i: jax.Array) -> tuple[jax.Array, jax.Array]:
        # A query's own key is in the first block taken, so its running maximum is finite from then on.
        def add(apart: jax.Array, sums: tuple) -> tuple:
            y, total, old = sums
            scores = _scores(window, q[i], k[i - apart], apart)
            top = jnp.maximum(old, scores.max(-1, keepdims=True))
            odds, fade = jnp.exp(scores - top), jnp.exp(old - top)
            return fade * y + _product(odds, v[i - apart]), fade * total + odds.sum(-1, keepdims=True), top

        y = jnp.zeros_like(v[0], jnp.float32)
        empty = y, y[..., :1], y[..., :1] - jnp.inf
        y, total, top = lax.fori_loop(0, _seen(window, q.shape[-2], i), add, empty)
        return (y / total).astype(v.dtype), top + jnp.log(total)

    y, log_total = (checkpoint_name(x, KEPT) for x in lax.map(queries, jnp.arange(len(q))))
    return y, (q, k, v, y, log_total)


def _backward(window: int, saved: tuple, dy: jax.Array) -> tuple[jax.Array, ...]:
    q, k, v, y, log_total = saved
    mean = (dy * y).sum(-1, jnp.float32, keepdims=True)

    def queries(dkv: tuple, i: jax.Array) -> tuple[tuple, jax.Array]:
        def add(apart: jax.Array, sums: tuple) -> tuple:
            (dq, dk, dv), j = sums, i - apart
            weights = jnp.exp(_scores(window, q[i], k[j], apart) - log_total[i])
            dscores = weights * (_product(dy[i], v[j].mT) - mean[i]) * q.shape[-1] ** -0.5
            dk, dv = _add(dk, j, _product(dscores.mT, q[i])), _add(dv, j, _product(weights.mT, dy[i]))
            return dq + _product(dscores, k[j]), dk, dv

        dq = jnp.zeros_like(q[0], jnp.float32)
        dq, dk, dv = lax.fori_loop(0, _seen(window, q.shape[-2], i), add, (dq, *dkv))
        return (dk, dv), dq

    zeros = jnp.zeros_like(k, jnp.float32), jnp.zeros_like(v, jnp.float32)
    (dk, dv), dq = lax.scan(queries, zeros, jnp.arange(len(q)))
    return dq.astype(q.dtype), dk.astype(k.dtype), dv.astype(v.dtype)


def _add(blocks: jax.Array, index: jax.Array, more: jax.Array) -> jax.Array:
    return lax.dynamic_update_index_in_dim(blocks, blocks[index] + more, index, 0)


_blocks.defvjp(_forward, _backward)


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
