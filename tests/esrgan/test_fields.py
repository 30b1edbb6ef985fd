"""Photos and measurements through a model of photos, whatever type they are stored in."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import ganjax
from ganjax import cli
from ganjax.esrgan import Compact, upscale
from ganjax.esrgan.model import Scaling
from tests.support import photo, random_model

SMOOTH = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 48, 3)), (4, 4, 0))
SMOOTH = np.rint(200 * (SMOOTH - SMOOTH.min((0, 1))) / np.ptp(SMOOTH, (0, 1)))


@pytest.fixture(scope="module")
def shipped():
    return ganjax.load("compact-x4")


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_a_field_comes_out_the_same_in_any_type_and_unit(shipped, channels):
    field = (SMOOTH + np.array([29_400, 3_000, 15_000]))[..., [0, 1, 2, 0, 1][:channels]]
    want = upscale(shipped, field.astype(np.int16))
    assert np.sqrt(np.mean((want - upscale(ganjax.load("bicubic"), field)) ** 2)) < 2
    unsigned = upscale(shipped, field.astype(np.uint16))
    assert unsigned.dtype == np.uint16
    np.testing.assert_allclose(unsigned, want, atol=0.51)
    for unit in (400, 40_000):  # per cent, and within [0, 1]
        np.testing.assert_allclose(upscale(shipped, np.float32(field / unit)) * unit, want, atol=0.02)


def test_a_float_photo_comes_out_as_its_bytes_would(shipped):
    want = upscale(shipped, photo(), precision="float32")
    np.testing.assert_allclose(upscale(shipped, photo() / 255).clip(0, 1) * 255, want, atol=0.51)
    assert np.abs(upscale(shipped, np.float32(photo()), kind="photo") - want).mean() < 1


def test_the_user_settles_what_it_is(shipped):
    fog = np.uint8(SMOOTH / 10 + 100)
    as_photo, as_field = upscale(shipped, fog, precision="float32"), upscale(shipped, np.float32(fog))
    assert np.abs(as_photo - as_field).max() > 1
    np.testing.assert_allclose(upscale(shipped, fog, kind="field"), as_field, atol=0.51)
    np.testing.assert_allclose(
        upscale(shipped, fog * np.uint16(257), kind="photo") / 257, as_photo, atol=0.51
    )
    with pytest.raises(ganjax.UserError, match="photo or field"):
        upscale(shipped, fog, kind="map")


def test_a_model_of_fields_takes_integers_unless_they_look_like_a_photo():
    model = random_model(Compact(2, 4, 1)).replace(scaling=Scaling((29_400,) * 3, (200,) * 3))
    want = upscale(model, SMOOTH + 29_400)
    np.testing.assert_allclose(upscale(model, np.uint16(SMOOTH + 29_400)), want, atol=0.51)
    with pytest.raises(ganjax.UserError, match="--as field"):
        upscale(model, photo())
    assert upscale(model, photo(), kind="field").shape == (80, 96, 3)


def test_the_command_keeps_pages_and_takes_the_kind_and_the_place(shipped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = np.moveaxis(np.uint8(SMOOTH / 10 + 100), -1, 0)
    tifffile.imwrite("stack.tif", pages, photometric="minisblack", resolution=(100, 100))
    tifffile.imwrite("map.tif", pages[0], extratags=[(33550, "d", 3, (30, 30, 0))])
    assert not cli.main(
        ["upscale", "stack.tif", "map.tif", "--out", "fields", "--as", "field", "--keep-location"]
    )
    with tifffile.TiffFile("fields/stack.tif") as file:
        np.testing.assert_array_equal(file.asarray(), [upscale(shipped, x, kind="field") for x in pages])
        assert file.pages[0].resolution == (400, 400)
    with tifffile.TiffFile("fields/map.tif") as file:
        assert file.pages[0].tags.valueof(33550) == (7.5, 7.5, 0)
    assert cli.main(["upscale", "stack.tif", "--out", "stack.png"]) == 2
    assert not cli.main(["upscale", "map.tif", "--out", "plain"])
    assert (tmp_path / "plain/map.png").exists()
