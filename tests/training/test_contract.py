"""What every method must do, whatever its system."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pytest
from jax.sharding import SingleDeviceSharding

from ganjax import backbones, catalog, weights
from ganjax.data.source import batch_at
from ganjax.esrgan import (
    RRDB,
    Compact,
    Degradation,
    GanPhase,
    PixelPhase,
    UNetDiscriminator,
    VGGDiscriminator,
)
from ganjax.esrgan.crops import Crops
from ganjax.esrgan.model import Upscaler
from ganjax.esrgan.pairs import Pair
from ganjax.losses.perceptual import Perceptual
from ganjax.nn import compute, replicas
from ganjax.training import Adam
from ganjax.training.checkpoints import Checkpoints
from ganjax.training.mesh import DataParallel
from tests.support import Points, Regression, assert_same_bits, photo, random_model, wind

PHOTOS = Crops([Pair("cat", photo(96, 96))], 16)
FIELDS = Crops([Pair("wind", wind(0))], 16)
SMALL = Compact(scale=2, width=4, depth=1)
GAN = {"perceptual": Perceptual("none"), "adversarial_weight": 1.0, "optimizer": Adam(1e-3)}
METHODS = {
    "regression": (Regression(), Points(), None),
    "pixel-fields": (PixelPhase(micro_batches=2), FIELDS, random_model(SMALL, 2)),
    "gan": (GanPhase(discriminator=VGGDiscriminator(4, 1), **GAN), PHOTOS, random_model(SMALL)),
    "gan-degraded": (
        GanPhase(discriminator=UNetDiscriminator(2), degradation=Degradation(), **GAN),
        PHOTOS,
        random_model(SMALL),
    ),
}


class Trial(NamedTuple):
    method: object
    data: object
    state: object
    step: object
    batches: list


@functools.cache
def start(name):
    method, data, model = METHODS[name]
    state = jax.device_put(method.init(jax.random.key(0), data, model), jax.devices()[0])
    return Trial(method, data, state, jax.jit(method.step), [batch_at(data, 0, i, 8) for i in range(3)])


@pytest.fixture(params=METHODS)
def trial(request):
    return start(request.param)


def assert_same_step(trial, state, scalars):
    """Compares Adam's first moments, which are the gradients. Its update magnifies rounding errors."""
    want, want_scalars = trial.step(trial.state, trial.batches[0], None)
    assert jax.tree.map(float, scalars) == pytest.approx(
        jax.tree.map(float, want_scalars), rel=2e-3, abs=1e-5
    )
    for name, network in want.networks.items():
        a, b = (
            np.concatenate([np.ravel(x) for x in jax.tree.leaves(weights.select(n.opt_state, "mu"))])
            for n in (network, state.networks[name])
        )
        assert np.linalg.norm(a - b) < 5e-3 * np.linalg.norm(a)


def test_step_is_pure_and_keeps_shapes_and_types(trial):
    def types(tree):
        return jax.tree.map(jax.typeof, tree)

    first, again = (trial.step(trial.state, trial.batches[0], None) for _ in range(2))
    assert_same_bits(first, again)
    state, scalars = first
    assert types(state) == types(trial.state)
    assert state.step == 1
    assert np.isfinite(scalars["loss"])
    assert all(value.shape == () for value in scalars.values())
    for name, network in state.networks.items():
        assert {leaf.dtype for leaf in jax.tree.leaves(network.params)} == {np.dtype("float32")}
        moved = weights.difference(network.params, trial.state.networks[name].params)
        assert any(np.any(leaf) for leaf in jax.tree.leaves(moved))


def test_resuming_from_a_checkpoint_is_exact(trial, tmp_path):
    state, _ = trial.step(trial.state, trial.batches[0], None)
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(1, state, merit=None, for_good=False)
    checkpoints.wait()
    restored = checkpoints.restore(1, jax.eval_shape(lambda: state), SingleDeviceSharding(jax.devices()[0]))
    spread = checkpoints.restore(1, state, DataParallel.over().replicated)
    checkpoints.close()
    assert_same_bits(trial.step(restored, trial.batches[1], None), trial.step(state, trial.batches[1], None))
    assert_same_bits(spread, state)
    assert len(spread.step.devices()) == 4


def test_four_devices_match_one(trial):
    devices = DataParallel.over()
    step = devices.compile(trial.method, compute.Compute.choose())
    assert_same_step(
        trial, *jax.device_get(step(devices.replicate(trial.state), devices.split(trial.batches[0]), None))
    )


def test_pmap_matches_jit(trial):
    step = jax.pmap(trial.method.step, replicas.AXIS, in_axes=(None, 0, None))
    shares = jax.tree.map(lambda x: x.reshape(4, -1, *x.shape[1:]), trial.batches[0])
    state, scalars = step(DataParallel.over().replicate(trial.state), shares, None)
    last = jax.tree.map(lambda x: np.asarray(x)[-1], (state.replace(key=None), scalars))
    assert_same_step(trial, *last)


def vgg19_shapes():
    widths = iter([3, *np.repeat([64, 128, 256, 512, 512], backbones.vgg.DEPTHS["vgg19"])])
    inputs, levels = next(widths), []
    for depth in backbones.vgg.DEPTHS["vgg19"]:
        levels.append([])
        for outputs in [next(widths) for _ in range(depth)]:
            shapes = {"kernel": (3, 3, inputs, outputs), "bias": (outputs,)}
            levels[-1].append(
                {name: jax.ShapeDtypeStruct(shape, "float32") for name, shape in shapes.items()}
            )
            inputs = outputs
    return {"levels": levels}


@pytest.mark.parametrize("name", catalog.recipes())
def test_full_size_recipes_lower_for_tpu_and_cuda(name):
    recipe = catalog.recipe(name)
    data = Crops([Pair("black", np.zeros((256, 256, 3), np.uint8))], recipe.task.crop)
    model = None
    if recipe.stages[0].method.generator is None:
        model = Upscaler(generator=RRDB(), params={"generator": Upscaler(generator=RRDB()).shapes()})
    for stage in recipe.stages:

        def init(key, params, stage=stage, model=model):
            return stage.method.init(key, data, model and model.replace(params=params))

        with compute.using(compute.Compute("tpu", "bfloat16")):
            state = jax.eval_shape(init, jax.random.key(0), model and model.params)
            traced = jax.jit(stage.method.step).trace(
                state, batch_at(data, 0, 0, recipe.batch_size), vgg19_shapes()
            )
        for platform in ("tpu", "cuda"):
            assert "bf16" in traced.lower(lowering_platforms=(platform,)).as_text()
        model = stage.method.export(state, data)
