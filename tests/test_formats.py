"""What released versions stored must still open."""

import shutil
from pathlib import Path

import pytest

import ganjax
from ganjax.esrgan import Compact, VGGDiscriminator
from ganjax.io import tensors
from tests.support import assert_same_bits, logged

RUN = Path(__file__).parent / "fixtures" / "run_v1"


def test_a_version_1_run_opens_and_resumes(tmp_path):
    folder = shutil.copytree(RUN, tmp_path / "run")
    model = ganjax.load(folder)
    assert model.generator == Compact(scale=2, width=4, depth=1)
    assert_same_bits(model.blend(0).params, ganjax.load(folder / "psnr").params)

    settings = {
        "psnr.generator": model.generator,
        "discriminator": VGGDiscriminator(1, 3),
        "crop": 16,
        "batch_size": 4,
    }
    assert_same_bits(
        ganjax.fit(ganjax.recipe("esrgan-demo", steps=2, **settings), folder).arrays, model.arrays
    )
    ganjax.fit(ganjax.recipe("esrgan-demo", steps=3, **settings), folder)
    assert [row["step"] for row in logged(folder) if "loss" in row] == [1, 2, 3]


@pytest.mark.parametrize("kind", ["distaug", "bigan", "gmvae", "facevid"])
def test_a_version_1_model_opens_whole(kind):
    path = RUN.with_name("models_v1") / f"{kind}.safetensors"
    model = ganjax.load(path)
    assert model.kind == kind
    assert_same_bits(ganjax.weights.flatten(model.arrays), tensors.read(path)[0])
