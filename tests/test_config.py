import functools
import json

import flax.linen as nn
import numpy as np
import pytest

import ganjax
from ganjax import catalog, config
from ganjax.esrgan import RRDB


@pytest.mark.parametrize("name", catalog.recipes())
def test_recipes_survive_json(name):
    recipe = catalog.recipe(name)
    rebuilt = config.rebuild(json.loads(json.dumps(config.describe(recipe))), config.parts(recipe))
    assert config.flat(rebuilt) == config.flat(recipe)


def test_partial_functions_record_their_arguments():
    leaky = functools.partial(nn.leaky_relu, negative_slope=0.5)
    assert config.rebuild(config.describe(leaky), config.parts(leaky))(-2.0) == -1


def test_numpy_values_and_mappings_are_recorded():
    assert config.flat(ganjax.recipe("esrgan", seed=np.arange(4)[3]))["seed"] == 3
    assert config.rebuild(json.loads(json.dumps(config.describe({1: (2, 3)}))), ()) == {1: (2, 3)}


def test_abbreviations_reach_one_setting_in_every_stage():
    psnr, gan = (
        s.method for s in ganjax.recipe("esrgan", learning_rate=0.5, generator__width=8, scale=3).stages
    )
    assert psnr.optimizer.learning_rate == gan.optimizer.learning_rate == 0.5
    assert psnr.generator == RRDB(scale=3, width=8)
    assert gan.discriminator.width == 64


def test_a_whole_ending_wins_over_a_name_with_gaps():
    generator = ganjax.recipe("facevid", generator__width=3).stages[0].method.networks.generator
    assert (generator.width, generator.motion.width) == (3, 32)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 8}, "psnr.generator.width\n  gan.discriminator.width"),
        ({"learnin_rate": 1}, "did you mean learning_rate"),
        ({"scale": 5}, "scale must be 1, 2, 3"),
        ({"steps": -1}, "steps must be above zero"),
        ({"precision": "half"}, "precision"),
        ({"network": "vgg"}, "network"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ganjax.UserError, match=message):
        ganjax.recipe("esrgan", **settings)


def test_settings_that_are_checked_together_may_come_in_any_order():
    assert ganjax.recipe("distaug-15m", depth=3, cycle=("dense",)).stages[0].method.transformer.depth == 3
