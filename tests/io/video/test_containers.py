import json
from fractions import Fraction

import av
import numpy as np
import pytest

import ganjax
from ganjax import cli
from ganjax.io import video
from ganjax.io.video import Timeline
from tests.io.video.support import (
    CLIPS,
    clip,
    copy,
    frames_of,
    make,
    moving,
    numbers,
    pitches,
    read,
    sound_of,
    sticker,
)


@pytest.mark.parametrize("name", CLIPS)
def test_every_container_keeps_its_frames_times_and_sound(tmp_path, name):
    source = clip(tmp_path, name)
    assert video.is_video(source)
    times, frames = zip(*frames_of(out := copy(source)), strict=True)
    assert numbers(frames) == list(range(20))
    np.testing.assert_allclose(times, np.arange(20) / 25, atol=1e-3)
    if CLIPS[name][2]:
        start, samples = sound_of(out)
        assert pitches(samples) == pytest.approx([200], abs=2)
        assert start + samples.shape[1] / 48000 == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("name", [*CLIPS, "interlaced.mp4", "animated.gif"])
def test_random_access_gives_the_frame_that_streaming_gives(tmp_path, name):
    if name == "animated.gif":
        video.write(tmp_path / name, moving(), Timeline.steady(20))
    elif name == "interlaced.mp4":
        make(tmp_path / name, moving(), options={"flags": "+ildct+ilme", "g": "8"})
    else:
        clip(tmp_path, name)
    with video.open(tmp_path / name) as opened:
        index = opened.index()
    order = np.random.default_rng(0).permutation(20)
    with video.open(tmp_path / name) as opened:
        assert len(index) == 20
        np.testing.assert_array_equal(opened.pick(index, order), read(tmp_path / name)[order])


def test_joined_recordings_play_one_after_the_other(tmp_path):
    (joined := tmp_path / "joined.ts").write_bytes(2 * clip(tmp_path, "camera.mts").read_bytes())
    times, frames = zip(*frames_of(out := copy(joined)), strict=True)
    assert numbers(frames) == 2 * list(range(20))
    np.testing.assert_allclose(times, np.arange(40) / 25, atol=1e-3)
    assert sound_of(out)[1].shape[1] / 48000 == pytest.approx(1.6, abs=0.08)


def test_a_folder_of_videos_and_animations_is_upscaled(tmp_path, hdr):
    def names(*options):
        out = tmp_path / "out" / str(len(options))
        assert not cli.main(["upscale", str(tmp_path), "--out", str(out), "--model", "bicubic", *options])
        return {path.name: path for path in out.glob("[!.]*")}

    want = sticker(tmp_path / "sticker.gif")
    clip(tmp_path, "camera.mts", 3)
    found = names()
    assert found.keys() == {"sticker.gif", "camera.mp4", "in.mp4"}
    large = read(found["sticker.gif"])[:, 2::4, 2::4]
    np.testing.assert_array_equal(large * (large[..., 3:] > 0), want)
    np.testing.assert_allclose(read(found["in.mp4"])[:, 9, 9], read(hdr)[:, 9, 9], atol=200)
    assert names("--format", "webp").keys() == {"sticker.webp", "camera.mp4", "in.mp4"}
    found = names("--codec", "ffv1", "--width", "80")
    assert read(found["camera.mkv"]).shape == (3, 60, 80, 3) and read(found["sticker.mkv"]).shape[-1] == 4


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_awkward_videos_keep_their_pictures_timing_and_sound(data, tmp_path, suffix):
    folder, model = data / "awkward/video", ganjax.load("bicubic", scale=3)
    for name, want in json.loads((folder / "expected.json").read_text()).items():
        out = tmp_path / f"{name}{suffix}"
        report = ganjax.esrgan.upscale_files(model, folder / name, out)
        if "error" in want:
            assert "truncated" in report.failed[folder / name]
            assert not out.exists()
            continue
        times, frames = zip(*frames_of(out), strict=True)
        sides = [3 * side + (side % 2 and suffix == ".mp4") for side in (want["height"], want["width"])]
        assert np.shape(frames) == (want["frames"], *sides, 3)
        centres = [np.argwhere(f.mean(-1) > 0.8 * f.mean(-1).max()).mean(0)[::-1] for f in frames]
        np.testing.assert_allclose((np.array(centres) - 1) / 3, want["centres"], atol=1)
        np.testing.assert_allclose(
            times, want.get("times", np.arange(12) / float(Fraction(want["rate"]))), atol=0.01
        )
        with av.open(out) as reader:
            assert suffix != ".mp4" or reader.streams.video[0].average_rate == Fraction(want["rate"])
            assert bool(reader.streams.audio) == want["has_audio"]
            if want["has_audio"]:
                sound = np.concatenate([frame.to_ndarray()[0] for frame in reader.decode(audio=0)])
                assert np.abs(np.fft.rfft(sound, want["audio_rate"])).argmax() == pytest.approx(
                    want["tone_hz"], abs=3
                )
