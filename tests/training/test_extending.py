"""A researcher's first moves: another optimizer, another loss term, frozen layers, edited code."""

import dataclasses
import json
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from clu import metrics

import ganjax
from ganjax import catalog, config, weights
from ganjax.cli.settings import recipe_from
from ganjax.data.source import batch_at
from ganjax.esrgan.crops import Crops
from ganjax.esrgan.pairs import Pair
from ganjax.losses import pixel, similarity
from ganjax.training import Loss, Network, State, Term, digests
from ganjax.training.rate_finder import Ramp, sweep
from tests import support
from tests.support import Points, Regression, assert_same_bits, logged, photo, regression
from tests.systems import RUNS, tiny


def fit(recipe, folder):
    return ganjax.fit(recipe, folder, classes=[weights.Model])


def half_the_squares(params):
    return optax.tree.norm(params, squared=True) / 2


@pytest.mark.parametrize("system", catalog.SYSTEMS)
def test_every_system_takes_a_term_an_optimizer_for_each_network_and_frozen_leaves(system):
    """The term's gradient is the parameters themselves, so SGD at a rate of 0.25 leaves three quarters."""
    recipe, start = ganjax.recipe(RUNS / system / "config.json"), ganjax.load(RUNS / system)
    recipe = config.override(recipe, {"data": tiny(system).data})
    own = {name: optax.sgd(0.25) for name in start.params if name != "discriminator"}
    first = next(iter(own))
    own[first] = optax.inject_hyperparams(optax.sgd)(0.5)
    changes = {"loss": {"decay": Term(1.0, half_the_squares, "params")}, "freeze": "bias"}
    stage = config.override(
        recipe.stages[-1], changes | {"optimizer": optax.set_to_zero(), "optimizers": own}
    )
    data = recipe.task.open(recipe.data, None).train
    before = stage.init(jax.random.key(0), data, start)
    after, scalars = jax.jit(stage.method.step)(before, batch_at(data, 0, 0, 4), stage.method.load_frozen())

    old, new = (weights.flatten({k: n.params for k, n in s.networks.items()}) for s in (before, after))
    for path, leaf in old.items():
        network = path.partition("/")[0]
        factor = 1 if path.endswith("/bias") or network not in own else 0.5 if network == first else 0.75
        np.testing.assert_allclose(new[path], factor * leaf, rtol=1e-6, err_msg=path)
    assert scalars["loss"] == scalars["decay"] > 0
    assert {k: v for k, v in scalars.items() if "learning_rate" in k} == {f"{first}_learning_rate": 0.5}


@pytest.mark.parametrize(
    "transformation",
    [
        optax.lion(optax.linear_schedule(0.1, 0.01, 5)),
        optax.MultiSteps(optax.adamw(0.1), 2),
        optax.chain(optax.sgd(0.1, 0.9), optax.contrib.reduce_on_plateau(patience=1)),
    ],
)
def test_a_transformation_takes_optaxs_own_steps(transformation):
    optimizer, params = (
        regression(optimizer=transformation).stages[0].method.optimizer,
        {"w": jnp.arange(3.0)},
    )
    network, state = optimizer.attach(Network(None, params, {})), transformation.init(params)
    rate, update = (
        optimizer.rate(State.create(None, {})),
        optax.with_extra_args_support(transformation).update,
    )
    for _ in range(4):
        network = jax.jit(optimizer.update)(network, network.params, rate, value=1.0)
        updates, state = jax.jit(update)(params, state, params, value=1.0)
        params = optax.apply_updates(params, updates)
    np.testing.assert_allclose(network.params["w"], params["w"], rtol=1e-6)


def test_a_run_with_lion_learns_resumes_exactly_and_refuses_another_rate(tmp_path):
    whole = fit(regression(optimizer=optax.lion(0.05), freeze="bias"), tmp_path / "a")
    np.testing.assert_allclose(whole.params["line"]["kernel"][:, 0], [2, -1], atol=0.5)
    assert whole.params["line"]["bias"] == 0
    for steps in (20, 40):
        resumed = fit(regression(optimizer=optax.lion(0.05), freeze="bias", steps=steps), tmp_path / "b")
    assert_same_bits(resumed.params, whole.params)
    with pytest.raises(ganjax.UserError, match=r"only\.optimizer\.transformation: its code, or a value"):
        fit(regression(optimizer=optax.lion(0.06), freeze="bias"), tmp_path / "a")


def test_a_sweep_scales_a_transformations_rate():
    method = regression(optimizer=optax.sgd(1.0)).stages[0].method
    found = sweep(
        method, method.init(jax.random.key(0), None, None), Points(), Ramp(1e-3, 1e2, 50), batch_size=64
    )
    assert found.diverged
    assert 1 < found.rates[-1] < 10


SOURCE = """
import functools, flax.linen as nn, jax, numpy as np, optax
EPSILON, MASK = 1e-6, np.ones(3)
def helper(x): return x * MASK if "a" in {"a", "b", "c"} else x
def make(power, scale=1):
    @jax.jit
    def loss(a, b, shift=0.0):
        return helper(abs(a - b + shift) ** power + EPSILON)
    return functools.partial(loss, shift=scale)
class Block(nn.Module):
    @nn.compact
    def __call__(self, x): return nn.relu(nn.Conv(8, (3, 3))(x))
class Net(nn.Module):
    scale: int = 2
    @nn.compact
    def __call__(self, x): return Block()(x)
settings = {"pixel_loss": make(2), "psnr.generator": Net(), "gan.optimizer": optax.lion(1e-4, b1=0.9)}
"""


def digests_of(source):
    exec(source, scope := {"__name__": "notebook"})
    return digests.of_settings(ganjax.recipe("esrgan-demo", **scope["settings"]))


@pytest.mark.parametrize(
    ("old", "new", "setting"),
    [
        ("make(2)", "make(3)", "psnr.loss.pixel.function"),
        ("a - b", "a + b", "psnr.loss.pixel.function"),
        ("1e-6", "1e-5", "psnr.loss.pixel.function"),
        ("np.ones", "np.zeros", "psnr.loss.pixel.function"),
        ("x * MASK", "x / MASK", "psnr.loss.pixel.function"),
        ("scale=1", "scale=2", "psnr.loss.pixel.function"),
        ("nn.relu", "nn.gelu", "psnr.generator"),
        ("b1=0.9", "b1=0.8", "gan.optimizer.transformation"),
        ("optax.lion", "optax.adam", "gan.optimizer.transformation"),
        ("def helper", "\n# A comment, and other lines.\ndef helper", None),
    ],
)
def test_edited_code_is_a_changed_setting(old, new, setting):
    changed = digests.changed(digests_of(SOURCE), digests_of(SOURCE.replace(old, new)))
    assert [name for name in changed if name != "gan.loss.pixel.function"] == [setting] * bool(setting)


def test_another_process_finds_the_same_digests_and_training_leaves_its_loggers_alone(tmp_path):
    script = f"""
import json, logging, runpy, ganjax
def loggers():
    return [(x.level, list(x.handlers), x.propagate) for x in map(logging.getLogger, ("", "absl", "ganjax"))]
import absl.logging
before = loggers()
ganjax.fit(runpy.run_path({support.__file__!r})["regression"](steps=10), {str(tmp_path)!r})
assert loggers() == before, loggers()
exec({SOURCE!r})
print(json.dumps(ganjax.training.digests.of_settings(ganjax.recipe("esrgan-demo", **settings))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == digests_of(SOURCE)
    assert all(line.startswith("only:") for line in done.stderr.splitlines() if line), done.stderr


def test_built_in_recipes_have_no_digests_and_those_of_another_python_are_not_compared():
    assert not any(digests.of_settings(tiny(system)) for system in catalog.SYSTEMS)
    assert not digests.changed({"f": "a cpython-311"}, {"f": "b cpython-313"})


@dataclasses.dataclass(frozen=True)
class Counting(Regression):
    def step(self, state, batch, frozen):
        masked = metrics.Average.from_model_output(state.step[None], mask=state.step[None] % 5 < 2)
        state, scalars = super().step(state, batch, frozen)
        return state, scalars | {"first_two": masked}


def test_a_step_may_report_clu_metrics(tmp_path):
    fit(regression(method=Counting(), steps=10), tmp_path)
    assert [row["first_two"] for row in logged(tmp_path) if "loss" in row] == [0.5, 5.5]


def test_a_weight_on_the_command_line_adds_a_built_in_term():
    words = "--perceptual.network vgg16 --psnr.loss.perceptual 2 --gan.loss.dists 0.5 --fft 0.1"
    psnr, gan = (stage.method.loss for stage in recipe_from("esrgan", words.split()).stages)
    assert (psnr["perceptual"].weight, gan["perceptual"].weight) == (2, 1)
    assert psnr["perceptual"].function.network == gan["perceptual"].function.network == "vgg16"
    assert (gan["dists"], psnr.get("dists")) == (Term(0.5, similarity.DISTS()), None)
    assert psnr["fft"] == gan["fft"] == Term(0.1, pixel.fft)


def test_a_term_gets_its_frozen_weights_and_one_that_is_off_loads_none():
    @dataclasses.dataclass(frozen=True)
    class Scaled:
        file: str

        def load(self):
            return {"here": 3.0}[self.file]

        def __call__(self, frozen, output, target):
            return frozen * (output - target)

    loss = Loss({"on": Term(2.0, Scaled("here")), "off": Term(0.0, Scaled("absent"))})
    terms = loss.terms(loss.load(), output=jnp.array([2.0, 4.0]), target=1)
    assert (terms, loss.total(terms)) == ({"on": 6}, 12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss.pixl": 1.0}, "did you mean loss.pixel"),
        ({"loss.pixel": -1.0}, "pixel: a term's weight must be a number and not negative"),
        ({"loss.step": Term(1.0, pixel.l2)}, "cannot be called 'step'"),
        ({"loss": pixel.l2}, "a loss is a mapping"),
        ({"loss.pixel": 0}, "no term with a weight"),
        ({"loss": {"pixl": 1.0}}, "pixl needs a function; this method offers output, target, low, params"),
        ({"loss.size": Term(1.0, jnp.abs, "code")}, "size needs code"),
        ({"optimizer": optax.lion}, "such as optax.lion"),
        ({"optimizers.critic": optax.sgd(1.0)}, "no network critic"),
        ({"freeze": "middle"}, "psnr.freeze: 'middle' matches no leaf"),
        ({"psnr.generator": nn.Dense(3), "psnr.generator.depth": 3}, "no setting psnr.generator.depth"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ganjax.UserError, match=message):
        stage, data = tiny("esrgan", **settings).stages[0], Crops([Pair("cat", photo())], 16)
        jax.eval_shape(
            lambda key: stage.method.step(stage.init(key, data, None), batch_at(data, 0, 0, 4), None),
            jax.random.key(0),
        )
