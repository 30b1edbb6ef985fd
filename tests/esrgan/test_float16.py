"""Upscaling on a GPU without bfloat16. A T4 is stood in for, and the CPU does its arithmetic."""

import numpy as np
import pytest

import ganjax
from ganjax.esrgan import RRDB, Compact, tiling, upscale
from ganjax.esrgan.networks.generators import ARCHITECTURES
from ganjax.nn import compute
from tests.kernels.support import stand_in
from tests.support import photo, random_model

pytestmark = pytest.mark.filterwarnings("error:.*overflows float16")
PHOTO = photo(16, 16)


@pytest.fixture
def used(monkeypatch):
    """The precision of each pass through a network, on a T4."""
    stand_in(monkeypatch, "Tesla T4", "7.5")
    used, forward = [], tiling._forward
    monkeypatch.setattr(
        tiling, "_forward", lambda *args: used.append(compute.current().dtype) or forward(*args)
    )
    return used


def levels_from_float32(model):
    found = upscale(model, PHOTO)
    with compute.reference():
        return np.abs(found.astype(int) - upscale(model, PHOTO)).max()


def test_rrdb_upscales_in_float16(used):
    assert levels_from_float32(random_model(RRDB(2, 8, 4, 1))) <= 1
    assert used[0] == "float16"


@pytest.mark.parametrize("file", ["weights/realesr-animevideov3.pth", "community/team38_span_ch28_slim.pth"])
def test_published_weights_stay_within_a_level(data, used, file):
    assert levels_from_float32(ganjax.load(data / "sr" / file)) <= 1
    assert used[0] == "float16"


def test_other_architectures_and_deep_pictures_stay_in_float32(used):
    supported = {name for name, kind in ARCHITECTURES.items() if kind().supports_float16}
    assert supported == {"rrdb", "esrgan-plus", "compact", "span"}
    upscale(ganjax.load("bicubic"), PHOTO)
    upscale(random_model(Compact(2, 4, 1)), PHOTO.astype(np.uint16) * 257)
    assert set(used) <= {"float32"} and used


def test_a_network_that_overflows_runs_again_in_float32(used):
    model = random_model(Compact(2, 4, 1))
    params = dict(model.params["generator"])
    for name, gain in (("first", 1e6), ("last", 1e-6)):
        params[name] = {**params[name], "kernel": gain * params[name]["kernel"]}
    with pytest.warns(UserWarning, match="overflows float16"):
        assert levels_from_float32(model.replace(params={"generator": params})) <= 1
    assert used[:2] == ["float16", "float32"]
