"""The fast path of `layers.scan`."""

from collections.abc import Callable

from jax import lax

from ganjax.nn.compute import Compute
from ganjax.types import PyTree


def unrolled(how: Compute, layer: Callable[[PyTree, PyTree], PyTree], x: PyTree, stack: PyTree) -> PyTree:
    """A CPU's loop would copy each slice, and all that it has saved for the gradient, at every turn."""
    if how.platform != "cpu":
        return None
    return lax.scan(lambda x, params: (layer(x, params), None), x, stack, unroll=True)[0]
