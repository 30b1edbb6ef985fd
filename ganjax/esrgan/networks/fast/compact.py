"""The compact network's fast path on a CPU."""

from typing import Any

import jax

from ganjax.kernels.plain import masked
from ganjax.nn.compute import Compute
from ganjax.nn.layers import conv, leaky_relu, pixel_shuffle, scan
from ganjax.types import Params


def recomputing_activations(
    how: Compute, network: Any, params: Params, x: jax.Array, mask: jax.Array | None
) -> jax.Array | None:
    """`compact.compact`, which keeps one array a layer for the backward pass where XLA would keep three.

    Each checkpoint spans an activation and the convolution after it, so no convolution runs twice.
    """
    if how.platform != "cpu":
        return None

    @jax.checkpoint
    def layer(before: tuple[jax.Array, jax.Array], p: Params) -> tuple[jax.Array, jax.Array | None]:
        return conv(masked(leaky_relu(*before), mask), p["kernel"], p["bias"]), p.get("slope")

    first = conv(x, params["first"]["kernel"], params["first"]["bias"]), params["first"]["slope"]
    residual, _ = layer(scan(layer, first, params["body"]), params["last"])
    return pixel_shuffle(residual + x.repeat(network.scale**2, -1), network.scale)
