"""Gaussian mixtures as priors: a diagonal Gaussian's KL to one, and the overlap of its components."""

import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

_einsum = functools.partial(jnp.einsum, precision="highest")
_LOG_2PI = math.log(2 * math.pi)


class Mixture(struct.PyTreeNode):
    """A mixture of k Gaussians in d dimensions, with full covariances."""

    log_weights: jax.Array
    """(k,), normalised."""
    means: jax.Array
    """(k, d)."""
    whiteners: jax.Array
    """(k, d, d), upper triangular: `(z - mean) @ whitener` is standard normal. scikit-learn calls these
    `precisions_cholesky_`."""

    @classmethod
    def diagonal(cls, weights: Any, means: Any, scales: Any) -> Self:
        """A mixture from weights (k,), and means and standard deviations (k, d)."""
        means = jnp.asarray(means, jnp.float32)
        whiteners = jnp.eye(means.shape[1]) / jnp.asarray(scales)[..., None]
        return cls(jax.nn.log_softmax(jnp.log(jnp.asarray(weights))), means, whiteners)

    @classmethod
    def standard(cls, dimensions: int) -> Self:
        """The standard normal."""
        return cls.diagonal([1.0], jnp.zeros((1, dimensions)), jnp.ones((1, dimensions)))

    def log_joint(self, z: jax.Array) -> jax.Array:
        """log p(z, c), from (..., d) to (..., k)."""
        white = _einsum("...d,kde->...ke", z, self.whiteners) - _einsum(
            "kd,kde->ke", self.means, self.whiteners
        )
        log_density = _log_diagonal(self.whiteners) - (jnp.square(white) + _LOG_2PI).sum(-1) / 2
        return self.log_weights + log_density

    def log_prob(self, z: jax.Array) -> jax.Array:
        """log p(z), from (..., d) to (...)."""
        return jax.nn.logsumexp(self.log_joint(z), -1)

    def responsibilities(self, z: jax.Array) -> jax.Array:
        """p(c | z), from (..., d) to (..., k)."""
        return jax.nn.softmax(self.log_joint(z))

    @property
    def roots(self) -> jax.Array:
        """(k, d, d): `mean + noise @ root` is a draw from a component."""
        identity = jnp.broadcast_to(jnp.eye(self.means.shape[1]), self.whiteners.shape)
        return jax.scipy.linalg.solve_triangular(self.whiteners, identity)

    def sample(self, key: jax.Array, count: int, components: jax.Array | None = None) -> jax.Array:
        """(count, d) draws, from the given components or from random ones. The weights get no gradient."""
        choice, noise = jax.random.split(key)
        if components is None:
            components = jax.random.categorical(choice, self.log_weights, shape=(count,))
        white = jax.random.normal(noise, (count, self.means.shape[1]))
        return self.means[components] + _einsum("nd,nde->ne", white, self.roots[components])


def monte_carlo_kl(mean: jax.Array, log_variance: jax.Array, prior: Mixture, noise: jax.Array) -> jax.Array:
    """An unbiased estimate of KL(q || prior) for each of n diagonal Gaussians q.

    `mean` and `log_variance` are (n, d), and `noise` is (n, draws, d) and standard normal. The sum over
    components and q's entropy are exact, so every part of the prior gets a gradient.
    """
    z = mean[:, None] + jnp.exp(log_variance / 2)[:, None] * noise
    return -prior.log_prob(z).mean(1) - _entropy(log_variance)


def kl_bound(mean: jax.Array, log_variance: jax.Array, prior: Mixture) -> jax.Array:
    """-log sum_c w_c exp(-KL(q || component c)): an upper bound on KL(q || prior), exact for one component.

    It is VaDE's sum_c g_c KL(q || component c) + KL(g || w) (Jiang et al., 2017) at the best g.
    """
    blur = _einsum("nd,kd->nk", jnp.exp(log_variance), jnp.square(prior.whiteners).sum(-1))
    return -jax.nn.logsumexp(prior.log_joint(mean) - blur / 2, -1) - _entropy(log_variance)


def overlap(mixture: Mixture) -> jax.Array:
    """The mean over pairs of components of the Bhattacharyya coefficient, the integral of sqrt(p q).

    It is 1 for identical components, and 0 for distant ones or for a single one.
    """
    a, b = np.triu_indices(len(mixture.means), 1)
    if not len(a):
        return jnp.zeros(())
    covariances = _einsum("ked,kef->kdf", mixture.roots, mixture.roots)
    factor = jnp.linalg.cholesky((covariances[a] + covariances[b]) / 2)
    gap = jax.scipy.linalg.solve_triangular(
        factor, (mixture.means[a] - mixture.means[b])[..., None], lower=True
    )
    tightness = _log_diagonal(mixture.whiteners)
    distance = jnp.square(gap).sum((1, 2)) / 8 + _log_diagonal(factor) + (tightness[a] + tightness[b]) / 2
    return jnp.exp(-distance).mean()


def _entropy(log_variance: jax.Array) -> jax.Array:
    return (log_variance + 1 + _LOG_2PI).sum(-1) / 2


def _log_diagonal(triangular: jax.Array) -> jax.Array:
    """The log-determinant."""
    return jnp.log((triangular * jnp.eye(triangular.shape[-1])).sum(-1)).sum(-1)
