import dataclasses
import json

import jax
import numpy as np
import optax
import pytest
from PIL import Image
from scipy import special

from ganjax import cli
from ganjax.cli import find_lr
from ganjax.training import Adam, LinearWarmup, OneCycle, SigmoidWarmup
from ganjax.training.rate_finder import Ramp, Sweep, sweep
from tests.support import Points, Regression, assert_same_bits, regression

STEPS = np.arange(251)


def test_one_cycle_finishes_at_the_horizon():
    want = np.interp(STEPS, [0, 90, 180, 200], [0.1, 1, 0.1, 1e-4])
    np.testing.assert_allclose(jax.jit(OneCycle())(STEPS, 200), want, rtol=1e-3)


def test_warm_ups_run_from_exactly_zero_to_exactly_one():
    progress = np.minimum(STEPS / 100, 1)
    curve = special.expit(10 * (progress - 0.5))
    for warmup, want in (LinearWarmup, progress), (SigmoidWarmup, (curve - curve[0]) / np.ptp(curve)):
        found = jax.jit(warmup(0.5))(STEPS, 200)
        np.testing.assert_allclose(found, want, atol=1e-6)
        assert (found[0], found[100], warmup(0.0)(0, 200)) == (0, 1, 1)


@dataclasses.dataclass(frozen=True)
class Descent(Adam):
    def direction(self):
        return optax.identity()


def test_a_sweep_stops_past_the_known_limit_of_stability_and_leaves_the_state_alone():
    """Gradient descent on a quadratic diverges above 2 over the Hessian's largest eigenvalue."""
    method = Regression(Descent(123.0))
    state, x = method.init(jax.random.key(0), None, None), Points().read(np.arange(64), None)["x"]
    limit = 2 / np.linalg.eigvalsh(2 * np.c_[x, np.ones(64)].T @ np.c_[x, np.ones(64)] / 64).max()
    found = sweep(method, state, Points(), Ramp(1e-4, 1e3, 150), batch_size=64)
    assert found.diverged
    assert limit < found.rates[-1] < 4 * limit
    assert limit / 20 < found.suggestion < limit / 2
    assert_same_bits(state, method.init(jax.random.key(0), None, None))


@pytest.mark.parametrize("offset", [0, -1000])
def test_the_verdict_ignores_the_sign_of_the_loss_and_its_noise(offset):
    rates, noise = np.geomspace(1e-5, 1, 100), np.random.default_rng(0).normal(0, 0.05, 100) + offset
    assert (Sweep(rates, noise).diverged, Sweep(rates, noise).suggestion) == (False, None)
    valley = Sweep(rates, noise + np.interp(range(100), [20, 70, 80, 99], [0, -2, -2, 30]))
    assert valley.diverged
    assert rates[72] / 10 < valley.suggestion < rates[84] / 10
    cliff = Sweep(rates, noise + np.interp(range(100), [80, 99], [0, 30]))
    assert cliff.suggestion == rates[80] / 10


def test_the_command_plots_and_suggests(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(find_lr, "recipe_from", lambda name, words: regression())
    assert cli.main(["find-lr", "line", "--out", str(tmp_path / "a.png"), "--high", "1000"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert 1e-3 < found["suggestion"] < 1 < found["diverged_at"]
    assert Image.open(found["plot"]).size == (640, 400)
    assert cli.main(["find-lr", "line", "--stage", "other"]) == 2
    assert "no stage other" in capsys.readouterr().err
