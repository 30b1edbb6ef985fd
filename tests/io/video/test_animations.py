from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageSequence

import ganjax
from ganjax.io import video
from ganjax.io.video import Timeline
from tests.io.video.support import COLOUR, copy, make, moving, numbers, read, sticker


@pytest.mark.parametrize(
    ("source", "out"),
    [
        (".gif", ".gif"),
        (".png", ".png"),
        (".webp", ".webp"),
        (".webp", ".gif"),
        (".gif", ".png"),
        (".avif", ".webp"),
    ],
)
@pytest.mark.parametrize("plays", [0, 1, 3])
def test_animations_keep_their_transparency_timing_and_loops(tmp_path, source, out, plays):
    def loop(suffix):
        return {} if (suffix, plays) == (".gif", 1) else {"loop": plays - (suffix == ".gif" and plays > 0)}

    want = sticker(path := tmp_path / f"in{source}", **loop(source))
    assert video.is_video(path) and video.default_suffix(path) == source.replace("avif", "webp")
    with Image.open(copy(path, f"out{out}")) as image:
        assert source == ".avif" or image.info.get("loop") == loop(out).get("loop")
        found = [(np.array(f.convert("RGBA")), f.info["duration"]) for f in ImageSequence.Iterator(image)]
    frames, durations = map(np.array, zip(*found, strict=True))
    assert durations.tolist() == [100, 40, 200, 500]
    np.testing.assert_array_equal(frames[..., 3] > 128, want[..., 3] > 128)
    np.testing.assert_allclose(frames[:, 16, 14], want[:, 16, 14], atol=0 if out != ".webp" else 40)


@pytest.mark.parametrize(("suffix", "codec"), [(".webm", None), (".mov", None), (".mkv", "ffv1")])
def test_transparency_goes_through_video_and_back(tmp_path, suffix, codec):
    want = sticker(tmp_path / "in.gif")
    there = copy(tmp_path / "in.gif", f"there{suffix}", codec=codec)
    assert video.default_suffix(there) == (".mov" if suffix == ".mov" else ".webm")
    back = read(copy(there, "back.png"))
    np.testing.assert_allclose(back[..., 3], want[..., 3], atol=12)
    np.testing.assert_allclose(back[0, 16, 8], want[0, 16, 8], atol=3)


def test_only_real_transparency_keeps_an_animation_out_of_mp4(tmp_path):
    sticker(tmp_path / "clear.gif")
    with pytest.raises(ganjax.UserError, match=r"cannot hold transparency; use \.webm"):
        copy(tmp_path / "clear.gif")
    video.write(tmp_path / "opaque.gif", moving(4), Timeline.steady(4))
    assert numbers(read(copy(tmp_path / "opaque.gif"))) == [0, 1, 2, 3]
    master = make(tmp_path / "opaque.mov", moving(2), "prores_ks", pix_fmt="yuva444p10le")
    assert read(master).shape[-1] == 4 and numbers(read(copy(master, codec="h264"))) == [0, 1]


@pytest.mark.parametrize("suffix", [".gif", ".png"])
def test_a_truncated_animation_is_refused(tmp_path, suffix):
    video.write(path := tmp_path / f"in{suffix}", moving(), Timeline.steady(20))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(ganjax.UserError, match="truncated"):
        copy(path)


def test_an_animation_is_shown_with_its_profile_and_square_pixels(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    sticker(tmp_path / "in.png", icc_profile=swapped)
    np.testing.assert_allclose(read(tmp_path / "in.png")[0, 16, 8], (*COLOUR[::-1], 255), atol=1)
    wide = make(tmp_path / "wide.mp4", moving(2), sample_aspect_ratio=Fraction(3, 2))
    assert read(copy(wide, "wide.gif")).shape == (2, 48, 96, 3)
