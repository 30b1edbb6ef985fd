"""The backbones' fast path. It computes what its plain definition does; see `ganjax.nn.dispatch`."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.nn.compute import Compute
from ganjax.types import Params


def narrowed_first(how: Compute, x: jax.Array, layer: Params, count_padding: bool) -> jax.Array:
    """A 1x1 convolution commutes with averaging, and leaves far fewer channels to average."""
    narrow = jnp.matmul(x, layer["kernel"][0, 0], precision="highest")
    return nn.avg_pool(narrow, (3, 3), padding="SAME", count_include_pad=count_padding) + layer["bias"]
