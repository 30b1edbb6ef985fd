"""The InfoNCE contrastive loss (van den Oord et al., 2018)."""

import jax
import jax.numpy as jnp

from ganjax.nn import replicas


def info_nce(views: jax.Array, originals: jax.Array, temperature: float = 0.2) -> jax.Array:
    """The cross-entropy of matching each view to its original. Both are (batch, width) unit vectors."""
    everyone = jnp.matmul(views, replicas.gather(originals).T, precision="highest")
    return replicas.mean(
        jax.nn.logsumexp(everyone / temperature, 1) - (views * originals).sum(1) / temperature
    )
