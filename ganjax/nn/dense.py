"""Dense layers at the current precision: plain, tied, and sliding along time."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.nn import compute
from ganjax.nn.layers import conv


def product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`x @ kernel` at the current precision."""
    return jnp.matmul(compute.cast(x), compute.cast(kernel), precision=compute.exact(compute.current()))


def einsum(subscripts: str, *operands: jax.Array) -> jax.Array:
    """`jnp.einsum` at the current precision."""
    return jnp.einsum(subscripts, *map(compute.cast, operands), precision=compute.exact(compute.current()))


def dense(features: int, **options: Any) -> nn.Dense:
    """Flax's dense layer at the current precision."""
    return nn.Dense(
        features, dtype=compute.current().dtype, precision=compute.exact(compute.current()), **options
    )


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
    """`layers.conv` of (batch, time, features), with its kernel stored as a matrix over all taps.

    Attributes:
        features: the number of output features.
        size: the kernel size. Each end is padded with `size // 2` zeros.
        stride: the step along time.
    """

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _Taps(self.features, self.size, self.stride, name="taps")(x)


class _Taps(Conv1d):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        matrix = self.param(
            "kernel", nn.initializers.lecun_normal(), (self.size * x.shape[-1], self.features)
        )
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        kernel = matrix.reshape(self.size, -1, self.features)
        return conv(x, kernel, bias, stride=self.stride, padding=self.size // 2)
