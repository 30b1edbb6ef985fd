"""Maximum mean discrepancy (Gretton et al., 2012)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

BANDWIDTHS = (1 / 16, 1 / 4, 1.0)


def mmd(x: jax.Array, y: jax.Array, bandwidths: Sequence[float] = BANDWIDTHS) -> jax.Array:
    """The unbiased estimate of the squared MMD between samples of shapes (n, d) and (m, d).

    The kernel is the mean over b in `bandwidths` of exp(-|x - y|^2 / (b s)), where s is the mean squared
    distance between two points of the pooled samples. So it does not flatten as d grows or depend on units,
    and samples that are far apart still attract. No gradient flows through s. Memory grows as n m, whatever
    d is. The estimate can be just below 0.
    """
    if min(len(x), len(y)) < 2:
        raise ValueError("MMD needs at least two points in each sample")
    pooled = jax.lax.stop_gradient(jnp.concatenate([x, y]))
    x, y = x - pooled.mean(0), y - pooled.mean(0)  # far from 0, the expansion below would cancel
    spread = 2 * pooled.var(0, ddof=1).sum() + 1e-12

    def kernel(a: jax.Array, b: jax.Array) -> jax.Array:
        squared = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * jnp.matmul(a, b.T, precision="highest")
        return jnp.exp(-jnp.maximum(squared, 0) / (spread * jnp.array(bandwidths)[:, None, None])).mean(0)

    def within(a: jax.Array) -> jax.Array:
        return jnp.where(jnp.eye(len(a), dtype=bool), 0, kernel(a, a)).sum() / (len(a) * (len(a) - 1.0))

    return within(x) + within(y) - 2 * kernel(x, y).mean()
