"""A bidirectional GRU whose loops hold only what must be sequential."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.nn.dense import arithmetic, dense, product


class BiGRU(nn.Module):
    """PyTorch's bidirectional GRU, from (time, batch, features) to (time, batch, 2 * width).

    Both directions share one loop. The inputs' projections come before it, and the gradient of the recurrent
    kernel is one product after it. That gradient is written out, so it is reverse-mode only.
    """

    width: int

    @nn.compact
    def __call__(self, x: jax.Array, repeats: int = 1) -> jax.Array:
        """`repeats` runs on the input repeated so many times along time, which is projected only once."""
        # PyTorch's uniform start. An orthogonal one needs batched QR, which can deadlock on two CPU cores.
        uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform", batch_axis=0)
        kernel = self.param("kernel", uniform, (2, self.width, 3 * self.width))
        bias = self.param("bias", nn.initializers.zeros, (2, 1, 3 * self.width))
        rows = x.reshape(-1, x.shape[-1])
        ahead, back = (
            jnp.tile(dense(3 * self.width, name=name)(rows).reshape(*x.shape[:2], -1), (repeats, 1, 1))
            for name in ("forward", "backward")
        )
        states = _recur(jnp.stack([ahead, back[::-1]], 1), kernel, bias)
        return jnp.concatenate([states[:, 0], states[::-1, 1]], -1)


def _gate(state: jax.Array, driven: jax.Array, recurrent: jax.Array) -> tuple[jax.Array, tuple]:
    """The next float32 state, and what its gradient needs."""
    (a_r, a_z, a_n), (g_r, g_z, g_n) = (
        jnp.split(driven.astype(jnp.float32), 3, -1),
        jnp.split(recurrent, 3, -1),
    )
    reset, keep = _sigmoid(a_r + g_r), _sigmoid(a_z + g_z)
    new = jnp.tanh(a_n + reset * g_n)
    return new + keep * (state - new), (state, reset, keep, new, g_n)


def _sigmoid(x: jax.Array) -> jax.Array:
    return jnp.tanh(x / 2) / 2 + 0.5


def _forward(driven: jax.Array, kernel: jax.Array, bias: jax.Array) -> tuple[jax.Array, tuple]:
    narrow = kernel.astype(driven.dtype)

    def step(state: jax.Array, now: jax.Array) -> tuple[jax.Array, tuple]:
        state, saved = _gate(state, now, product(state, narrow) + bias)
        return state, jax.tree.map(lambda x: x.astype(driven.dtype), (state, saved))

    first = jnp.zeros((*driven.shape[1:3], kernel.shape[1]))
    states, saved = jax.lax.scan(step, first, driven)[1]
    return states, (saved, narrow)


def _backward(residuals: tuple, d_states: jax.Array) -> tuple[jax.Array, ...]:
    saved, kernel = residuals
    transposed = kernel.mT

    def step(carried: jax.Array, now: tuple) -> tuple[jax.Array, tuple]:
        d_output, (state, reset, keep, new, g_n) = jax.tree.map(lambda x: x.astype(jnp.float32), now)
        d_state = carried + d_output
        d_new = d_state * (1 - keep) * (1 - new * new)
        gates = [d_new * g_n * reset * (1 - reset), d_state * (state - new) * keep * (1 - keep)]
        d_driven, d_recurrent = (
            jnp.concatenate([*gates, last], -1).astype(kernel.dtype) for last in (d_new, d_new * reset)
        )
        return d_state * keep + product(d_recurrent, transposed), (d_driven, d_recurrent)

    last = jnp.zeros(d_states.shape[1:])
    d_driven, d_recurrent = jax.lax.scan(step, last, (d_states, saved), reverse=True)[1]
    options = {"precision": arithmetic()["precision"], "preferred_element_type": jnp.float32}
    d_kernel = jnp.einsum("tdbh,tdbg->dhg", saved[0], d_recurrent, **options)
    return d_driven, d_kernel, d_recurrent.sum((0, 2), dtype=jnp.float32)[:, None]


@jax.custom_vjp
def _recur(driven: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """The states (time, 2, batch, width), given the projected inputs (time, 2, batch, 3 * width)."""
    return _forward(driven, kernel, bias)[0]


_recur.defvjp(_forward, _backward)
