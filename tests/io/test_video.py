import json
from fractions import Fraction

import av
import numpy as np
import pytest

import ganjax
from ganjax.io import video


def frames_of(path):
    with av.open(path) as reader:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in reader.decode(video=0)]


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
        assert np.shape(frames) == (want["frames"], 3 * want["height"], 3 * want["width"], 3)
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


def test_frames_stream_and_keep_their_colour(tmp_path):
    colour = np.full((32, 32, 3), [200, 40, 90], np.uint8)
    with av.open(tmp_path / "in.mkv", "w") as writer:
        stream = writer.add_stream("libx264", 25, width=32, height=32)
        for _ in range(100):
            writer.mux(stream.encode(av.VideoFrame.from_ndarray(colour, "rgb24")))
        writer.mux(stream.encode())
    video.transform(tmp_path / "in.mkv", tmp_path / "out.mp4", lambda frames: (f[::2, ::2] for f in frames))
    frames = frames_of(tmp_path / "out.mp4")
    assert len(frames) == 100
    np.testing.assert_allclose(frames[-1][1][8, 8], colour[0, 0], atol=4)


@pytest.mark.parametrize("aspect", [Fraction(1), Fraction(32, 27)])
def test_a_stated_pixel_aspect_is_kept(tmp_path, aspect):
    with av.open(tmp_path / "in.mp4", "w") as writer:
        stream = writer.add_stream("libx264", 25, width=32, height=32)
        stream.codec_context.sample_aspect_ratio = aspect
        writer.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")))
        writer.mux(stream.encode())
    video.transform(tmp_path / "in.mp4", tmp_path / "out.mp4", lambda frames: frames)
    with av.open(tmp_path / "out.mp4") as reader:
        assert reader.streams.video[0].sample_aspect_ratio == aspect


def test_a_playlist_is_not_followed(tmp_path):
    video.write(tmp_path / "clip.mp4", np.zeros((2, 32, 32, 3), np.uint8), video.Timeline.steady(2))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile clip.mp4\n")
    with pytest.raises(ganjax.UserError, match="not a video"):
        video.transform(tmp_path / "list.mp4", tmp_path / "out.mp4", lambda frames: frames)
