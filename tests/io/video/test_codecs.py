import itertools
from fractions import Fraction

import av
import numpy as np
import pytest

import ganjax
from ganjax.io import video
from ganjax.io.video import Encoding, Timeline
from tests.io.video.support import (
    COLOUR,
    copy,
    first_frame,
    frames_of,
    make,
    moving,
    read,
)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *itertools.product([".mp4"], ["h264", "hevc", "av1"]),
        (".webm", "vp9"),
        (".mov", "prores"),
        (".mkv", "ffv1"),
    ],
)
def test_each_codec_keeps_colours_and_a_varying_rate(tmp_path, suffix, codec):
    timeline = Timeline(Fraction(10), Fraction(1, 100), [0, 4, 20, 24], 16)
    frames = np.full((4, 64, 64, 3), COLOUR, np.uint8)
    video.write(out := tmp_path / f"out{suffix}", frames, timeline, Encoding(codec))
    with av.open(out) as reader:
        assert (reader.streams.video[0].codec_context.codec.canonical_name, reader.duration) == (
            codec,
            400_000,
        )
    times, found = zip(*frames_of(out), strict=True)
    assert times == (0, 0.04, 0.2, 0.24)
    np.testing.assert_allclose(found, frames, atol=3)


def test_crf_trades_size_for_quality(tmp_path):
    source = make(tmp_path / "in.mkv", moving(4), "ffv1")
    good, small = (copy(source, f"{crf}.mp4", crf=crf) for crf in (5, 40))
    errors = [np.abs(read(path) - read(source).astype(int)).mean() for path in (good, small)]
    assert errors[0] < 1 < 5 < errors[1] and good.stat().st_size > 2 * small.stat().st_size


@pytest.mark.parametrize(
    ("name", "encoding", "message"),
    [
        ("out.avi", {}, "must end in one of .mp4"),
        ("out.webm", {"codec": "h264"}, "a video in h264 must end in"),
        ("out.mp4", {"crf": 60}, "from 1 to 51"),
        ("out.mov", {"codec": "prores", "crf": 20}, "prores has no --crf"),
    ],
)
def test_impossible_choices_are_refused(tmp_path, name, encoding, message):
    with pytest.raises(ganjax.UserError, match=message):
        video.write(tmp_path / name, moving(1), Timeline.steady(1), Encoding(**encoding))
    assert not list(tmp_path.iterdir())


def test_the_default_is_what_players_take_at_that_size(tmp_path):
    def chosen(height, width, **encoding):
        frame = np.broadcast_to(np.uint8(0), (height, width, 3))
        return Encoding(**encoding).choose(tmp_path / "out.mp4", frame, Fraction(25)).encoder

    assert [chosen(2160, 3840), chosen(3840, 2160), chosen(4320, 7680)] == ["libx264", "libx264", "libx265"]
    with pytest.raises(ganjax.UserError, match=r"past 8K.*--codec h264"):
        chosen(8640, 15360)
    assert chosen(8640, 15360, codec="h264") == "libx264"
    video.write(tmp_path / "odd.mp4", np.full((1, 47, 63, 3), COLOUR, np.uint8), Timeline.steady(1))
    assert first_frame(tmp_path / "odd.mp4").format.name == "yuv420p"
    np.testing.assert_allclose(read(tmp_path / "odd.mp4"), np.full((1, 48, 64, 3), COLOUR), atol=3)
