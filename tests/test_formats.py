"""What released versions stored must still open. test_faults.py trains the same runs further."""

import pytest

import ganjax
from ganjax import catalog
from ganjax.io import tensors
from tests.support import assert_same_bits
from tests.systems import RUNS, SETTINGS, stored_run, tiny


@pytest.mark.parametrize("system", catalog.SYSTEMS)
def test_a_version_1_run_gives_its_model_from_its_checkpoint(system, tmp_path):
    model = ganjax.fit(tiny(system), stored_run(system, tmp_path))
    assert_same_bits(model.params, ganjax.load(RUNS / system).params)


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
