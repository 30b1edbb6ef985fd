"""Gradient accumulation."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ganjax.nn import compute
from ganjax.types import PyTree


def accumulate(function: Callable[[PyTree], PyTree], batch: PyTree, count: int) -> PyTree:
    """The mean of `function` over `count` micro-batches, run one after another to save memory.

    Micro-batch j is examples j, j + count, ..., so it takes an equal share from every device. Anything
    that couples examples (batch normalisation, a relativistic loss) sees one micro-batch at a time.
    """
    if count == 1:
        return function(batch)
    parts = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, jax.tree.map(lambda x: x[0], parts)))

    def add(total: PyTree, part: PyTree) -> tuple[PyTree, None]:
        return jax.tree.map(lambda t, x: t + x / count, total, function(part)), None

    # On a CPU, XLA's convolution gradients are tens of times slower inside a loop.
    return jax.lax.scan(add, zeros, parts, unroll=compute.current().platform == "cpu")[0]
