"""Dense layers at the current precision: plain, tied, and sliding along time."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.nn import compute


def arithmetic() -> dict[str, Any]:
    """The `dtype` and `precision` of a product."""
    return {"dtype": compute.current().dtype, "precision": compute.exact(compute.current())}


def product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`x @ kernel` at the current precision."""
    how = arithmetic()
    return jnp.matmul(x.astype(how["dtype"]), kernel.astype(how["dtype"]), precision=how["precision"])


def einsum(subscripts: str, *operands: jax.Array) -> jax.Array:
    """`jnp.einsum` at the current precision."""
    return jnp.einsum(subscripts, *map(compute.cast, operands), precision=arithmetic()["precision"])


def dense(features: int, **options: Any) -> nn.Dense:
    """Flax's dense layer at the current precision."""
    return nn.Dense(features, **arithmetic(), **options)


class TiedDense(nn.Module):
    """Maps back through the transposed kernel of `partner`, once that has been called, and adds a bias."""

    partner: nn.Dense

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel: Any = self.partner.get_variable("params", "kernel")
        if kernel is None:
            raise ValueError("a TiedDense's partner has no kernel yet: call the partner first")
        y = product(x, kernel.T)
        return y + self.param("bias", nn.initializers.zeros, (len(kernel),)).astype(y.dtype)


class Conv1d(nn.Module):
    """A convolution of (batch, time, features), padded with `size // 2` zeros at each end.

    It is written as one matrix product, whose gradient XLA computes far faster on a CPU.
    """

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        padded = jnp.pad(x, ((0, 0), (self.size // 2,) * 2, (0, 0)))
        places = padded.shape[1] - self.size + 1
        taps = [jax.lax.slice_in_dim(padded, i, i + places, self.stride, 1) for i in range(self.size)]
        rows = jnp.concatenate(taps, -1)
        y = dense(self.features, name="taps")(rows.reshape(-1, rows.shape[-1]))
        return y.reshape(*rows.shape[:2], -1)
