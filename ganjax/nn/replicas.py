"""Batch-wide operations that give the same answer under `jit` and under `pmap`.

Under `jit` a step sees the whole batch. Under `jax.pmap(step, axis_name=AXIS)` it sees one replica's
share, so means must cross replicas and random draws must differ between them.
"""

import jax
import jax.numpy as jnp
from jax import lax

from ganjax.types import PyTree

AXIS = "replicas"


def axis() -> str | None:
    """`AXIS` inside a `pmap` that binds it, else None."""
    try:
        lax.axis_size(AXIS)
    except NameError:
        return None
    return AXIS


def average(tree: PyTree) -> PyTree:
    """Each leaf's mean over the replicas."""
    return lax.pmean(tree, AXIS) if axis() else tree


def mean(x: jax.Array) -> jax.Array:
    """The float32 mean of every element of a batch."""
    return average(x.mean(dtype=jnp.float32))


def gather(x: jax.Array) -> jax.Array:
    """The whole batch, for a loss that compares every example with every other."""
    return lax.all_gather(x, AXIS, tiled=True) if axis() else x


def example_keys(key: jax.Array, count: int) -> jax.Array:
    """A PRNG key for each of this replica's `count` examples, set by its index in the whole batch."""
    first = lax.axis_index(AXIS) * count if axis() else 0
    return jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(count))
