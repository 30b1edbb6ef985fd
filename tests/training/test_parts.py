import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ganjax
from ganjax.training import Adam, Cosine, Halving, Network, Stage, accumulate
from ganjax.training.optimizers import update_ema
from tests.support import regression


def test_schedules_follow_the_published_ones():
    steps = jnp.array([0, 49_999, 50_000, 100_000, 200_000, 300_000, 900_000])
    rates = jax.vmap(Halving(), (0, None))(steps, 400_000)
    np.testing.assert_array_equal(rates, [1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 16])
    steps = jnp.array([0, 125_000, 249_999, 250_000, 1_000_000, 2_000_000])
    np.testing.assert_allclose(Cosine(4, floor=0)(steps, 1_000_000), [1, 0.5, 0, 1, 0, 0], atol=1e-6)


def test_adam_and_ema_match_pytorch():
    torch = pytest.importorskip("torch")
    theirs, adam = torch.tensor([1.0, -2.0], requires_grad=True), Adam(0.1, b2=0.99)
    optimizer, ema = torch.optim.Adam([theirs], 0.1, (0.9, 0.99)), theirs.detach().clone()
    ours = adam.attach(Network(None, {"w": jnp.array([1.0, -2.0])}, {}), ema=True)
    for _ in range(5):
        optimizer.zero_grad()
        (theirs**3).sum().backward()
        optimizer.step()
        ema.lerp_(theirs.detach(), 0.1)
        ours = update_ema(adam.update(ours, {"w": 3 * ours.params["w"] ** 2}, 0.1), 0.9, step=1000)
    np.testing.assert_allclose(ours.params["w"], theirs.detach(), rtol=1e-5)
    np.testing.assert_allclose(ours.ema["w"], ema, rtol=1e-5)


def test_accumulated_gradients_equal_the_whole_batchs():
    def gradient(x):
        return jax.grad(lambda w: jnp.sin(w * x).mean())(0.7)

    batch = jnp.arange(12.0)
    np.testing.assert_allclose(accumulate(gradient, batch, 3), gradient(batch), rtol=1e-5)


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=4), st.integers(4, 10**7))
def test_steps_are_shared_among_the_stages(nominal, total):
    stages = tuple(Stage(f"s{i}", None, steps) for i, steps in enumerate(nominal))
    lengths = list(dataclasses.replace(regression(), stages=stages, steps=total).lengths(1).values())
    assert sum(lengths) == total
    assert min(lengths) >= 1
    np.testing.assert_allclose(lengths, np.array(nominal) * total / sum(nominal), atol=len(nominal))


def test_epochs_count_passes_over_the_data():
    assert ganjax.recipe("esrgan", epochs=7).lengths(examples=160) == {"psnr": 50, "gan": 20}
