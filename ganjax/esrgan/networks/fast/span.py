"""The fast path that SPAN's convolutions prefer."""

import jax

from ganjax.nn.compute import Compute
from ganjax.nn.fast.convolution import suits_winograd, winograd_3x3
from ganjax.nn.primitives import ConvOptions


def after_activation(how: Compute, x: jax.Array, kernel: jax.Array, options: ConvOptions) -> jax.Array | None:
    """Winograd's algorithm on a finished input. XLA would redo the activation for each mix of rows."""
    if not suits_winograd(how):
        return None
    return winograd_3x3(how, jax.lax.optimization_barrier(x), kernel, options)
