import json

import flax.linen as nn
import jax
import numpy as np
import pytest

import ganjax
from ganjax.esrgan import RRDB, Compact, Upscaler
from ganjax.esrgan.model import Scaling
from ganjax.io import tensors
from ganjax.nn.layers import pixel_shuffle
from tests.support import assert_same_bits, photo, random_model


class Tiny(nn.Module):
    scale: int = 2

    @nn.compact
    def __call__(self, x):
        return pixel_shuffle(nn.Conv(x.shape[-1] * self.scale**2, (3, 3))(x), self.scale)


def test_a_file_holds_the_whole_model(tmp_path):
    model = random_model(RRDB(3, 8, 4, 2, 0.3, use_bias=False), channels=2)
    model = model.replace(
        scaling=Scaling((0.1, -3.0), (2.0, 1e-9)), extras={"psnr": model.params["generator"]}
    )
    model.save(tmp_path / "m.safetensors")
    loaded = ganjax.load(tmp_path / "m.safetensors")
    assert (loaded.generator, loaded.channels, loaded.scaling) == (model.generator, 2, model.scaling)
    assert_same_bits(loaded.arrays, model.arrays)


def test_a_users_class_is_built_only_when_passed_in(tmp_path):
    model = random_model(Tiny())
    model.save(path := tmp_path / "m.safetensors")
    with pytest.raises(ganjax.UserError, match=r"test_model.Tiny; pass that"):
        ganjax.load(path)
    large = ganjax.esrgan.upscale(ganjax.load(path, classes=[Tiny]), photo())
    np.testing.assert_allclose(large, np.clip(model(photo()[None])[0], 0, 1) * 255, atol=0.501)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.update(format_version=2), "version 2; upgrade"),
        (lambda header, _: header["config"].update({"class": "os.system"}), "os.system"),
        (lambda header, _: header.pop("config"), "damaged"),
        (lambda header, _: header["config"]["generator"].update(depth=5), "misshapen +body/kernel"),
        (lambda _, arrays: arrays.pop("params/generator/last/bias"), "missing +last/bias"),
        (lambda _, arrays: arrays["params/generator/last/bias"].fill(np.nan), "not finite"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, edit, message):
    random_model(Compact(2, 4, 1)).save(path := tmp_path / "m.safetensors")
    arrays, metadata = tensors.read(path)
    edit(header := json.loads(metadata["ganjax"]), arrays)
    tensors.write(path, arrays, {"ganjax": json.dumps(header)})
    with pytest.raises(ganjax.UserError, match=message):
        ganjax.load(path)


def test_surgery_drops_extras_and_needs_one_configuration():
    model = random_model(RRDB(2, 4, 4, 1))
    assert not model.replace(extras={"x": np.ones(1)}).replace(params=model.params).extras
    with pytest.raises(ganjax.UserError, match=r"residual_scale: 0.2 -> 0.5"):
        model.interpolate(random_model(RRDB(2, 4, 4, 1, 0.5)), 0.5)


@pytest.mark.parametrize(
    ("generator", "count"), [(RRDB(), 16_697_987), (RRDB(depth=6), 4_467_779), (Compact(), 621_424)]
)
def test_parameter_counts_are_the_published_ones(generator, count):
    assert sum(leaf.size for leaf in jax.tree.leaves(Upscaler(generator=generator).shapes())) == count


@pytest.mark.parametrize("lengths", [[1], [4], [11], [1, 0, 6, 1], [3, 3, 3, 3, 3, 3]])
def test_any_chunks_run_in_batches_of_one_size_and_come_back_whole(lengths):
    numbers, shapes = np.arange(sum(lengths)), set()

    def function(batch):
        shapes.add(batch["x"].shape)
        return -batch["x"], batch["y"]

    chunks = [{"x": x, "y": 2 * x} for x in np.split(numbers, np.cumsum(lengths)[:-1])]
    np.testing.assert_array_equal(Upscaler.gather(function, chunks, 4), [-numbers, 2 * numbers])
    assert shapes == {(4,)}
