"""A penalty on features that vary together (Cogswell et al., 2016)."""

import jax
import jax.numpy as jnp


def decorrelation(features: jax.Array) -> jax.Array:
    """The sum of the squared off-diagonal entries of the covariance of (examples, features)."""
    centred = features - features.mean(0)
    covariance = jnp.matmul(centred.T, centred, precision="highest") / len(features)
    return jnp.square(covariance - jnp.diag(jnp.diag(covariance))).sum()
