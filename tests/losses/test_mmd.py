import jax
import numpy as np
import pytest
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from ganjax.losses.decorrelation import decorrelation
from ganjax.losses.mmd import BANDWIDTHS, mmd


def test_it_is_the_unbiased_estimate_at_any_offset_and_in_any_units():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.5, 1, (30, 4)), rng.normal(size=(41, 4))
    spread = euclidean_distances(np.r_[x, y], squared=True)[~np.eye(71, dtype=bool)].mean()

    def kernel(a, b):
        return np.mean([rbf_kernel(a, b, gamma=1 / (w * spread)) for w in BANDWIDTHS], 0)

    within = sum(kernel(a, a)[~np.eye(len(a), dtype=bool)].mean() for a in (x, y))
    for scale, offset in (1, 0), (0.01, 0), (1, 1000):
        found = jax.jit(mmd)(x * scale + offset, y * scale + offset)
        assert found == pytest.approx(within - 2 * kernel(x, y).mean(), rel=2e-3)


@pytest.mark.parametrize(
    ("dimensions", "distort"), [(6, np.sign), (16, lambda x: 0.8 * x)], ids=["corners", "narrower"]
)
def test_it_detects_what_a_kernel_that_flattens_with_dimension_misses(dimensions, distort):
    """The power at the 5% level, with 256 points. exp(-|x - y|^2 / d^2) has 0.05 and 0.12."""
    x, y = np.random.default_rng(0).normal(size=(2, 60, 256, dimensions)).astype(np.float32)
    each = jax.jit(lambda x, y: jax.lax.map(lambda pair: mmd(*pair), (x, y)))
    alike = np.asarray(each(x, y))
    assert abs(alike.mean()) < 3 * alike.std() / np.sqrt(60)
    assert np.mean(np.asarray(each(distort(x), y)) > np.quantile(alike, 0.95)) > 0.95


def test_no_array_is_as_large_as_both_samples_times_the_dimensions():
    x, y = np.zeros((50, 40), np.float32), np.zeros((60, 40), np.float32)
    equations = jax.make_jaxpr(jax.grad(mmd))(x, y).eqns
    assert max(v.aval.size for e in equations for v in e.outvars) <= len(BANDWIDTHS) * 60 * 60


def test_decorrelation_is_the_squared_covariance_off_the_diagonal():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5)) + 3
    want = 2 * np.square(np.triu(np.cov(x.T, ddof=0), 1)).sum()
    assert jax.jit(decorrelation)(x) == pytest.approx(want, rel=1e-4)
