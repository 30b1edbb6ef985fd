import jax
import numpy as np
import pytest
from scipy import special, stats

from ganjax.losses.mixtures import Mixture, kl_bound, monte_carlo_kl, overlap

WEIGHTS, MEANS = np.array([0.2, 0.5, 0.3]), np.array([[0.0, 0], [1.5, -1], [-1, 2]])
COVARIANCES = np.array([[[1, 0.6], [0.6, 0.8]], [[0.4, 0], [0, 2]], [[1.5, -0.5], [-0.5, 0.5]]])
MIXTURE = Mixture(np.log(WEIGHTS), MEANS, np.linalg.inv(np.linalg.cholesky(COVARIANCES)).mT)
GRID, CELL = np.mgrid[-9:9:0.05, -9:9:0.05].reshape(2, -1).T, 0.05**2
LOG_DENSITIES = np.array(
    [stats.multivariate_normal(*c).logpdf(GRID) for c in zip(MEANS, COVARIANCES, strict=True)]
).T
LOG_MIXTURE = special.logsumexp(LOG_DENSITIES, 1, WEIGHTS)


def test_densities_match_scipy():
    log_prob, shares = jax.jit(lambda m, z: (m.log_prob(z), m.responsibilities(z)))(MIXTURE, GRID[::997])
    np.testing.assert_allclose(log_prob, LOG_MIXTURE[::997], rtol=1e-5)
    np.testing.assert_allclose(shares, special.softmax(LOG_DENSITIES + np.log(WEIGHTS), 1)[::997], atol=1e-5)


def test_draws_have_the_mixtures_moments():
    draws = np.asarray(jax.jit(lambda m, key: m.sample(key, 40_000))(MIXTURE, jax.random.key(0)))
    np.testing.assert_allclose(draws.mean(0), WEIGHTS @ MEANS, atol=0.03)
    want = np.tensordot(WEIGHTS, COVARIANCES, 1) + np.cov(MEANS.T, aweights=WEIGHTS, ddof=0)
    np.testing.assert_allclose(np.cov(draws.T), want, atol=0.06)


def test_the_kl_matches_its_integral_and_the_bound_lies_above():
    mean, variance = np.array([[0.5, -0.3]]), np.array([[0.6, 0.3]])
    log_q = stats.multivariate_normal(mean[0], variance[0]).logpdf(GRID)
    want = np.sum(np.exp(log_q) * (log_q - LOG_MIXTURE)) * CELL
    noise = np.random.default_rng(0).normal(size=(1, 50_000, 2))
    assert jax.jit(monte_carlo_kl)(mean, np.log(variance), MIXTURE, noise)[0] == pytest.approx(want, abs=0.01)
    each = np.exp(log_q) @ (log_q[:, None] - LOG_DENSITIES) * CELL
    bound = jax.jit(kl_bound)(mean, np.log(variance), MIXTURE)[0]
    assert bound == pytest.approx(-special.logsumexp(-each, b=WEIGHTS), rel=1e-4)
    assert bound > want


def test_the_bound_is_exact_for_one_diagonal_component():
    found = jax.jit(lambda m, v: kl_bound(m, v, Mixture.diagonal([1.0], [[1.0]], [[2.0]])))(
        np.array([[3.0]]), np.log([[0.25]])
    )
    assert found[0] == pytest.approx(np.log(2 / 0.5) + (0.25 + 4) / 8 - 0.5)


def test_overlap_is_the_mean_bhattacharyya_coefficient():
    roots = np.exp(LOG_DENSITIES / 2)
    want = (roots.T @ roots * CELL)[np.triu_indices(3, 1)].mean()
    assert jax.jit(overlap)(MIXTURE) == pytest.approx(want, rel=1e-4)
    assert overlap(jax.tree.map(lambda x: x[:1], MIXTURE)) == 0
