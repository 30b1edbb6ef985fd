import json

import numpy as np
import pytest

import ganjax
from ganjax.esrgan import upscale_files
from ganjax.io import images
from ganjax.io.images import Picture
from tests.support import photo

BICUBIC = ganjax.load("bicubic", scale=2)


def put(path, shade=0):
    images.write(path, Picture(photo(8, 8) // 2 + np.uint8(shade)))
    return path


def test_every_awkward_file_gives_its_expected_result(data, tmp_path):
    folder = data / "awkward/images"
    report = upscale_files(ganjax.load("compact-x4"), folder, tmp_path)
    assert sorted(tmp_path.iterdir()) == sorted(report.written.values())
    for name, want in json.loads((folder / "expected.json").read_text()).items():
        assert (folder / name in report.failed) == ("error" in want)
        assert (folder / name in report.written) == ("dtype" in want)
        if "dtype" not in want:
            continue
        large = images.read(report.written[folder / name])
        assert large.pixels.shape == (4 * want["height"], 4 * want["width"], want["channels"]), name
        assert large.pixels.dtype == want["dtype"]
        assert large.profile == images.read(folder / name).profile
        assert bool(large.profile) == want.get("icc", False)
        if "mean_channels" in want:
            np.testing.assert_allclose(
                large.pixels.mean((0, 1), float), want["mean_channels"], atol=want["tolerance"]
            )
            continue
        colour = np.broadcast_to(large.colour / np.iinfo(want["dtype"]).max, (*large.pixels.shape[:2], 3))
        mean = np.average(colour, (0, 1), large.pixels[..., -1].astype(float) if large.has_alpha else None)
        # A network cannot keep a mean to the reader's tolerance; 0.01 is that of the JPEG files.
        tolerance = 1e-4 if name == "dark16.png" else 0.01 if want["height"] > 4 else 0.03
        np.testing.assert_allclose(mean, want["mean_rgb"], atol=tolerance, err_msg=name)
        if "top_left_rgb" in want:
            np.testing.assert_allclose(colour[:32, :32].mean((0, 1)), want["top_left_rgb"], atol=0.05)


def test_the_tree_is_kept_and_colliding_stems_stay_distinct(tmp_path):
    names = ["x.png", "x.bmp", "X.tif", "x_png.png", "a/x.png", "a/v1.2.png", "图片 (1).png"]
    for shade, name in enumerate(names):
        put(tmp_path / "in" / name, shade)
    (tmp_path / "in/bad.png").write_text("no picture")
    (tmp_path / "in/notes.txt").write_text("not for us")
    report = upscale_files(BICUBIC, tmp_path / "in", tmp_path / "out")
    assert list(report.failed) == [tmp_path / "in/bad.png"]
    outputs = [
        report.written[tmp_path / "in" / name].relative_to(tmp_path / "out").as_posix() for name in names
    ]
    assert outputs == [
        "x_png_2.png",
        "x_bmp.png",
        "X_tif.png",
        "x_png.png",
        "a/x.png",
        "a/v1.2.png",
        "图片 (1).png",
    ]
    for source, output in report.written.items():
        want = ganjax.esrgan.upscale(BICUBIC, images.read(source).pixels)
        np.testing.assert_array_equal(images.read(output).pixels, want)


def test_an_input_is_never_overwritten(tmp_path):
    original = put(tmp_path / "in/x.png").read_bytes()
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for source, out in [("in", "in"), ("in", "link"), ("in/x.png", "link/x.png"), ("in/x.png", "in")]:
        with pytest.raises(ganjax.UserError, match="overwrite these inputs"):
            upscale_files(BICUBIC, tmp_path / source, tmp_path / out)
    assert (tmp_path / "in/x.png").read_bytes() == original


def test_an_output_folder_inside_the_input_is_not_upscaled_again(tmp_path):
    put(tmp_path / "x.png")
    for _ in range(2):
        assert list(upscale_files(BICUBIC, tmp_path, tmp_path / "large").written) == [tmp_path / "x.png"]
