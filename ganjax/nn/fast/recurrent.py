"""The fast path of the bidirectional GRU, whose loops hold only what must be sequential."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.nn.compute import Compute, exact
from ganjax.types import Params


def hoisted(how: Compute, params: Params, x: jax.Array, repeats: int) -> jax.Array:
    """Projects the inputs before the loop, and sums the recurrent kernel's gradient after it."""
    inputs = jax.tree.map(lambda *both: jnp.stack(both), params["forward"], params["backward"])
    series = jnp.stack([x, x[::-1]])

    def run(ways: slice) -> jax.Array:
        driven = _product(lax.collapse(series[ways], 1, 3), inputs["kernel"][ways].astype(how.dtype))
        driven = jnp.tile(driven.reshape(len(driven), *x.shape[:2], -1), (1, repeats, 1, 1))
        return _recur(driven, inputs["bias"][ways, None], params["kernel"][ways], params["bias"][ways])

    # A CPU gives each of two loops a core, and an accelerator gains from half as many launches.
    ahead, back = (run(slice(i, i + 1))[0] for i in (0, 1)) if how.platform == "cpu" else run(slice(2))
    return _join(ahead, back[::-1])


# Both loops write their results over what they have read, which halves the memory. A barrier keeps the reads
# first.


def _forward(
    driven: jax.Array, offset: jax.Array, kernel: jax.Array, bias: jax.Array
) -> tuple[jax.Array, tuple]:
    narrow = kernel.astype(driven.dtype)

    def step(t: jax.Array, carry: tuple) -> tuple:
        state, gates, befores, recalled = carry
        a_r, a_z, a_n = jnp.split(gates[:, t] + offset, 3, -1)
        g_r, g_z, g_n = jnp.split(_product(state, narrow) + bias, 3, -1)
        reset, keep = _sigmoid(a_r + g_r), _sigmoid(a_z + g_z)
        new = jnp.tanh(a_n + reset * g_n)
        after, now = lax.optimization_barrier((new + keep * (state - new), _join(reset, keep, new)))
        return after, _put(gates, t, now), _put(befores, t, state), _put(recalled, t, g_n)

    empty = jnp.zeros((*driven.shape[:3], kernel.shape[1]), driven.dtype)
    first = jnp.zeros_like(empty[:, 0], jnp.float32), driven, empty, empty
    last, gates, befores, recalled = lax.fori_loop(0, driven.shape[1], step, first)
    states = jnp.concatenate([befores[:, 1:], last[:, None].astype(driven.dtype)], 1)
    return states, (gates, befores, recalled, narrow)


def _backward(residuals: tuple, d_states: jax.Array) -> tuple[jax.Array, ...]:
    gates, befores, recalled, kernel = residuals
    transposed, length = kernel.mT, gates.shape[1]

    def step(i: jax.Array, carry: tuple) -> tuple:
        (carried, gates, recalled), t = carry, length - 1 - i
        reset, keep, new = jnp.split(gates[:, t].astype(jnp.float32), 3, -1)
        d_state = carried + d_states[:, t]
        d_new = d_state * (1 - keep) * (1 - new * new)
        d_reset = d_new * recalled[:, t] * reset * (1 - reset)
        d_keep = d_state * (befores[:, t] - new) * keep * (1 - keep)
        carried = d_state * keep + _product(_join(d_reset, d_keep, d_new * reset), transposed)
        carried, now, d_recalled = lax.optimization_barrier(
            (carried, _join(d_reset, d_keep, d_new), d_new * reset)
        )
        return carried, _put(gates, t, now), _put(recalled, t, d_recalled)

    last = jnp.zeros_like(befores[:, 0], jnp.float32), gates, recalled
    _, d_driven, d_recalled = lax.fori_loop(0, length, step, last)
    d_recurrent = lax.collapse(_join(d_driven[..., : 2 * kernel.shape[1]], d_recalled), 1, 3)
    options: dict[str, Any] = {"precision": exact(kernel), "preferred_element_type": jnp.float32}
    d_kernel = jnp.einsum("dnh,dng->dhg", lax.collapse(befores, 1, 3), d_recurrent, **options)
    d_offset, d_bias = (
        d.sum(1, jnp.float32, keepdims=True) for d in (lax.collapse(d_driven, 1, 3), d_recurrent)
    )
    return d_driven, d_offset, d_kernel, d_bias


@jax.custom_vjp
def _recur(driven: jax.Array, offset: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """The states (ways, time, batch, width), from the projected inputs (..., 3 * width) and their bias."""
    return _forward(driven, offset, kernel, bias)[0]


_recur.defvjp(_forward, _backward)


def _product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return jnp.matmul(x.astype(kernel.dtype), kernel, precision=exact(kernel))


def _sigmoid(x: jax.Array) -> jax.Array:
    return jnp.tanh(x / 2) / 2 + 0.5


def _join(*parts: jax.Array) -> jax.Array:
    return jnp.concatenate(parts, -1)


def _put(series: jax.Array, t: jax.Array, value: jax.Array) -> jax.Array:
    return lax.dynamic_update_index_in_dim(series, value.astype(series.dtype), t, 1)
