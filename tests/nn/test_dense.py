import flax.linen as nn
import jax
import numpy as np

from ganjax.nn.dense import TiedDense
from ganjax.nn.dropout import MonteCarloDropout, predictive


class Tied(nn.Module):
    @nn.compact
    def __call__(self, x):
        down = nn.Dense(2, use_bias=False, name="down")
        return TiedDense(down, name="up")(down(x))


def test_a_tied_layer_shares_its_partners_kernel_and_its_gradient():
    rng = np.random.default_rng(0)
    x, w, b = rng.normal(size=(4, 5)), rng.normal(size=(5, 2)), rng.normal(size=5)
    params = {"params": {"down": {"kernel": w}, "up": {"bias": b}}}
    shapes = jax.eval_shape(Tied().init, jax.random.key(0), x)
    assert jax.tree.map(np.shape, shapes) == jax.tree.map(np.shape, params)
    np.testing.assert_allclose(jax.jit(Tied().apply)(params, x), x @ w @ w.T + b, atol=1e-5)
    gradient = jax.jit(jax.grad(lambda p: Tied().apply(p, x).sum()))(params)["params"]["down"]["kernel"]
    both = x.T @ np.ones_like(x)
    np.testing.assert_allclose(gradient, (both + both.T) @ w, atol=1e-4)


def test_dropout_has_its_closed_form_mean_and_spread_and_is_off_without_a_key():
    x, layer = np.array([[1.0, -2], [3, 4]]), MonteCarloDropout(0.2)
    mean, spread = jax.jit(
        lambda key: predictive(lambda k: layer.apply({}, x, rngs={"dropout": k}), key, 4000)
    )(jax.random.key(0))
    np.testing.assert_allclose(mean, x, rtol=0.03)
    np.testing.assert_allclose(spread, np.abs(x) * np.sqrt(0.2 / 0.8), rtol=0.05)
    assert layer.apply({}, x) is x
