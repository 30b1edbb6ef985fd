import contextlib
import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

import ganjax
from ganjax.io import images
from ganjax.io.images import Picture
from tests.support import photo, wind

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def test_awkward_files_are_read_as_displayed(data):
    folder = data / "awkward/images"
    for name, want in json.loads((folder / "expected.json").read_text()).items():
        if "dtype" in want:
            pixels = images.read(folder / name).pixels
            assert (*pixels.shape, pixels.dtype) == tuple(
                want[k] for k in ("height", "width", "channels", "dtype")
            )
            assert want.get("sample_sum") in (None, pixels.sum()), name


@given(
    st.sampled_from([".png", ".tif", ".npy"]),
    st.sampled_from([np.uint8, np.uint16]),
    st.tuples(st.integers(1, 6), st.integers(1, 6), st.integers(1, 4)),
)
def test_photos_survive_lossless_formats(tmp_path_factory, suffix, dtype, shape):
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    picture = Picture(pixels) if suffix == ".npy" else Picture(pixels, shape[2] in (2, 4), PROFILE)
    images.write(path := tmp_path_factory.getbasetemp() / f"round_trip{suffix}", picture)
    back = images.read(path)
    np.testing.assert_array_equal(back.pixels, pixels, strict=True)
    assert (back.has_alpha, back.profile) == (picture.has_alpha, picture.profile)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_pillow_applies_it(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(photo()).save(path := tmp_path / f"turned{suffix}", exif=exif)
    with Image.open(path) as image:
        np.testing.assert_array_equal(images.read(path).pixels, ImageOps.exif_transpose(image))


@pytest.mark.parametrize("channels", [2, 3, 5])
@pytest.mark.parametrize("style", ["plain", "channels", "separate", "big-endian", "ours"])
def test_fields_are_read_however_tifffile_stored_them(tmp_path, style, channels):
    field, path = wind(0)[:40, :, [0, 1, 0, 1, 0][:channels]], tmp_path / "field.tif"
    planes, grey = np.moveaxis(field, -1, 0), {"photometric": "minisblack"}
    {
        "plain": lambda: tifffile.imwrite(path, field, **grey),
        "channels": lambda: tifffile.imwrite(path, planes, metadata={"axes": "CYX"}, **grey),
        "separate": lambda: tifffile.imwrite(
            path, planes, planarconfig="separate", compression="lzw", **grey
        ),
        "big-endian": lambda: tifffile.imwrite(path, field, planarconfig="contig", byteorder=">", **grey),
        "ours": lambda: images.write(path, Picture(field)),
    }[style]()
    np.testing.assert_array_equal(images.read(path).pixels, field, strict=True)


def test_geotiff_nodata_is_a_hole(tmp_path):
    tifffile.imwrite(tmp_path / "dem.tif", np.int16([[5, -9999]] * 5), extratags=[(42113, "s", 0, "-9999")])
    np.testing.assert_array_equal(images.read(tmp_path / "dem.tif").pixels[0, :, 0], [5, np.nan])


def test_a_scanned_one_bit_tiff_is_not_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", np.array([[True, False]] * 4), photometric="miniswhite")
    assert images.read(tmp_path / "scan.tif").pixels[0, :, 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 40, 48)), "height, width, channels"),
        (np.zeros((4, 4), complex), "real"),
        (np.array([{}]), "object"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(ganjax.UserError, match=f"x.npy: .*{message}"):
        images.read(tmp_path / "x.npy")


def test_a_format_that_would_lose_data_is_refused(tmp_path):
    for name, picture in {
        "a.png": Picture(wind(0)),
        "b.jpg": images.from_array(np.zeros((2, 2, 4), np.uint8)),
    }.items():
        with pytest.raises(ganjax.UserError, match=name):
            images.write(tmp_path / name, picture)
    assert not list(tmp_path.iterdir())


@given(st.sampled_from([".png", ".tif", ".jpg", ".npy", ".webp", ".bmp"]), st.floats(0, 0.9))
def test_a_cut_file_is_refused_or_whole(tmp_path_factory, suffix, kept):
    images.write(path := tmp_path_factory.getbasetemp() / f"cut{suffix}", Picture(photo()))
    whole = images.read(path).pixels
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with contextlib.suppress(ganjax.UserError):
        np.testing.assert_array_equal(images.read(path).pixels, whole)
