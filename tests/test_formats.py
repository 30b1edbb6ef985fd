"""What released versions stored must still open. test_faults.py trains the same runs further."""

import json

import pytest

import ganjax
from ganjax import catalog, config
from ganjax.io import tensors
from ganjax.training import migrations
from tests.support import assert_same_bits
from tests.systems import RUNS, SETTINGS, stored_run, tiny


@pytest.mark.parametrize("system", catalog.SYSTEMS)
def test_a_version_1_run_gives_its_model_from_its_checkpoint(system, tmp_path):
    model = ganjax.fit(tiny(system), stored_run(system, tmp_path))
    assert_same_bits(model.params, ganjax.load(RUNS / system).params)


RELEASED = json.loads(RUNS.with_name("settings_v1.json").read_text())
"""By recipe, the settings that release 0.1.0 stored for it."""


@pytest.mark.parametrize("name", RELEASED)
def test_a_version_1_run_of_any_recipe_has_todays_settings(name):
    recipe = migrations.as_begun(RELEASED[name], ganjax.recipe(name).as_begun(RELEASED[name]))
    assert config.differences(migrations.from_version_1(RELEASED[name], recipe), recipe) == []
    resumed = config.flat(recipe)
    assert migrations.as_begun(resumed, ganjax.recipe(name).as_begun(resumed)) == recipe


@pytest.mark.parametrize(
    ("name", "old", "value", "new"),
    [
        ("esrgan", "gan.perceptual_weight", 0.5, "gan.loss.perceptual"),
        ("esrgan", "gan.perceptual.network", "vgg16", "gan.loss.perceptual.network"),
        ("bigan", "gan.loss", "hinge", "gan.game"),
        ("bigan", "gan.contrast", 2.0, "gan.loss.contrast"),
        ("gmvae", "cluster.kl_weight", 0.5, "cluster.loss.kl"),
        ("facevid", "gan.loss.translation", 3.0, "gan.loss.translation"),
    ],
)
def test_a_version_1_setting_keeps_its_name_and_its_stored_value(name, old, value, new):
    recipe = migrations.as_begun(RELEASED[name], ganjax.recipe(name, **{old: value}))
    assert config.flat(recipe)[new] == value
    stored = migrations.from_version_1(RELEASED[name] | {old: value}, recipe)
    assert config.differences(stored, recipe) == []
    assert len(config.differences(stored, migrations.as_begun(RELEASED[name], ganjax.recipe(name)))) == 1


def test_a_version_1_run_of_bigan_anomaly_goes_on_as_the_bigan_that_it_was(tmp_path):
    stored = RELEASED["bigan-anomaly"]
    given = {"data": "parts", "false_alarms": 0.1, "steps": 7000}
    continued = ganjax.recipe("bigan-anomaly", **given).as_begun(stored)
    assert config.flat(continued) == config.flat(ganjax.recipe("bigan-pixels", **given))

    record = json.loads((RUNS / "bigan/config.json").read_text())
    changes = {"recipe": "bigan-anomaly", "settings": stored | {"gan.gamma": 2.0}}
    (path := tmp_path / "config.json").write_text(json.dumps(record | changes))
    assert config.flat(ganjax.recipe(path)) == config.flat(ganjax.recipe("bigan-pixels", gamma=2.0))


def test_a_version_1_esrgan_run_keeps_both_generators():
    model = ganjax.load(RUNS / "esrgan")
    assert model.generator == SETTINGS["esrgan"]["psnr.generator"]
    assert_same_bits(model.blend(0).params, ganjax.load(RUNS / "esrgan" / "psnr").params)


@pytest.mark.parametrize("kind", ["distaug", "bigan", "gmvae", "facevid"])
def test_a_version_1_model_opens_whole(kind):
    path = RUNS.with_name("models_v1") / f"{kind}.safetensors"
    model = ganjax.load(path)
    assert model.kind == kind
    assert_same_bits(ganjax.weights.flatten(model.arrays), tensors.read(path)[0])
