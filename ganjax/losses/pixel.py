"""Distances between arrays of one shape."""

import jax
import jax.numpy as jnp

from ganjax.nn.replicas import mean


def l1(a: jax.Array, b: jax.Array) -> jax.Array:
    """Mean absolute error."""
    return mean(jnp.abs(a - b))


def l2(a: jax.Array, b: jax.Array) -> jax.Array:
    """Mean squared error."""
    return mean(jnp.square(a - b))
