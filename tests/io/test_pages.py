"""TIFFs as scanners, microscopes and maps have them."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import ganjax
from ganjax.io import images
from tests.support import photo

GREYS = np.moveaxis(photo(), -1, 0)


def save_with_pillow(path, pages, **options):
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others, **options)


STACKS = {
    "pillow": save_with_pillow,
    "pillow lzw": lambda path, pages: save_with_pillow(path, pages, compression="tiff_lzw"),
    "tifffile": lambda path, pages: tifffile.imwrite(path, pages, photometric="minisblack"),
    "appended": lambda path, pages: [tifffile.imwrite(path, page, append=True) for page in pages],
    "big": lambda path, pages: tifffile.imwrite(path, pages, photometric="minisblack", bigtiff=True),
    "imagej": lambda path, pages: tifffile.imwrite(path, pages, imagej=True, metadata={"axes": "ZYX"}),
    "ome": lambda path, pages: tifffile.imwrite(
        path, pages, ome=True, photometric="minisblack", metadata={"axes": "TYX"}
    ),
}


@pytest.mark.parametrize("writer", STACKS)
def test_three_grey_pages_stay_three_grey_pages(tmp_path, writer):
    STACKS[writer](tmp_path / "a.tif", GREYS)
    pages = images.read_pages(tmp_path / "a.tif")
    np.testing.assert_array_equal([page.pixels for page in pages], GREYS[..., None], strict=True)
    images.write(tmp_path / "b.tif", *pages)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), GREYS)
    with pytest.raises(ganjax.UserError, match=r"a\.tif: it has 3 pages"):
        images.read(tmp_path / "a.tif")
    with pytest.raises(ganjax.UserError, match=r"only \.tif can hold 3 pages"):
        images.write(tmp_path / "b.png", *pages)


def test_pages_of_any_size_and_kind_keep_their_order_and_previews_are_not_pages(tmp_path):
    pages = [photo(), photo()[::2, ::2], GREYS[0], photo()[::-1]]
    save_with_pillow(path := tmp_path / "scan.tif", pages)
    tifffile.imwrite(path, photo()[::4, ::4], append=True, subfiletype=1, metadata=None)
    images.write(path, *images.read_pages(path))
    for page, want in zip(images.read_pages(path), pages, strict=True):
        np.testing.assert_array_equal(page.pixels, np.atleast_3d(want))


@pytest.mark.parametrize(
    ("shape", "count", "each"),
    [
        ((50, 28, 28), 50, (28, 28, 1)),
        ((28, 30, 1), 1, (28, 30, 1)),
        ((5, 28, 30, 1), 5, (28, 30, 1)),
        ((5, 28, 30, 2), 5, (28, 30, 2)),
    ],
)
def test_an_unlabelled_arrays_last_axis_is_channels_only_if_it_is_short(tmp_path, shape, count, each):
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros(shape, np.float32))
    images.write(path, *images.read_pages(path))
    assert [page.pixels.shape for page in images.read_pages(path)] == [each] * count


@pytest.mark.parametrize(("axes", "shape", "count"), [("TZCYX", (2, 4, 3), 8), ("CYX", (3,), 1)])
def test_an_imagej_hyperstack_keeps_its_axes_and_calibration(tmp_path, axes, shape, count):
    stack = np.random.default_rng(0).integers(4096, size=(*shape, 6, 8), dtype=np.uint16)
    described = {"axes": axes, "unit": "um", "spacing": 2.5}
    tifffile.imwrite(path := tmp_path / "a.tif", stack, imagej=True, resolution=(5, 5), metadata=described)
    pages = images.read_pages(path)
    assert (len(pages), pages[0].pixels.shape, pages[0].is_photo) == (count, (6, 8, 3), False)
    images.write(path, *pages)
    with tifffile.TiffFile(path) as file:
        np.testing.assert_array_equal(file.asarray(), stack)
        assert {"axes": file.series[0].axes, **file.imagej_metadata}.items() >= described.items()
        assert file.pages[0].resolution == (5, 5)


def test_a_stack_that_is_cut_short_is_refused(tmp_path):
    save_with_pillow(path := tmp_path / "a.tif", GREYS)
    with tifffile.TiffFile(path) as file:
        end = file.pages[2].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(ganjax.UserError, match="cut short or damaged after 2 page"):
        images.read_pages(path)


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
@pytest.mark.parametrize("photometric", ["rgb", "minisblack", "miniswhite"])
def test_white_is_white_at_any_depth(tmp_path, bits, photometric):
    dtype, top = np.uint8 if bits < 8 else np.uint16, 2**bits - 1
    ramp = np.tile(np.array([0, 1, top - 1, top], dtype), (4, 2))
    stored = np.dstack([ramp] * 3) if photometric == "rgb" else ramp
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric, bitspersample=bits)
    want = np.rint((top - ramp if photometric == "miniswhite" else ramp) / top * np.iinfo(dtype).max)
    np.testing.assert_array_equal(images.read(tmp_path / "a.tif").pixels[..., 0], want)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "compression"), [("YCbCr", None), ("YCbCr", "jpeg"), ("CMYK", None), ("P", "tiff_lzw")]
)
def test_other_colour_spaces_become_upright_rgb(tmp_path, mode, compression, orientation):
    image = Image.fromarray(photo())
    stored = image.quantize() if mode == "P" else image.convert(mode)
    stored.save(tmp_path / "a.tif", compression=compression, tiffinfo={274: orientation})
    image.getexif()[274] = orientation
    error = images.read(tmp_path / "a.tif").pixels.astype(int) - ImageOps.exif_transpose(image)
    assert np.abs(error).mean() < 5
