import itertools
import threading

import numpy as np
import pytest

import ganjax
from ganjax.io import video
from ganjax.io.video import Encoding
from tests.io.video.support import (
    clip,
    copy,
    frames_of,
    make,
    moving,
    read,
)


@pytest.mark.parametrize(
    ("name", "muxing"),
    [
        *(
            (name, None)
            for name in ("h264.mp4", "open_gop.mkv", "old.wmv", "mpeg4.avi", "old.flv", "studio.mxf")
        ),
        ("h264.mp4", {"movflags": "faststart"}),
        ("h264.mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_truncated_video_is_refused(tmp_path, name, muxing):
    content = (source := clip(tmp_path, name, 50, muxing=muxing)).read_bytes()
    assert len(read(source)) == 50
    for share in np.random.default_rng(0).uniform(0.05, 0.8, 6):
        source.write_bytes(content[: int(share * len(content))])
        with pytest.raises(ganjax.UserError, match=rf"{name}: .*truncated"):
            copy(source)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["h264.mp4", "open_gop.mkv", "mpeg4.avi", "old.wmv", "camera.mts"])
def test_damage_gives_frames_or_a_message(tmp_path, name):
    random, source = np.random.default_rng(0), clip(tmp_path, name, 4)
    content, refusals = np.fromfile(source, np.uint8), []
    for _ in range(8):
        damaged, places = content.copy(), random.integers(-700, 700, 8)  # the headers are at either end
        damaged[places] = random.integers(256, size=8)
        damaged.tofile(source)
        try:
            assert frames_of(copy(source))
        except ganjax.UserError as error:
            refusals.append(str(error))
    assert all(str(tmp_path) in message for message in refusals)


def test_a_live_recording_states_no_size_and_is_read(tmp_path):
    assert len(read(make(tmp_path / "live.mkv", moving(4), muxing={"live": "1"}))) == 4


def test_the_writers_faults_name_the_output(tmp_path):
    source = make(tmp_path / "in.mp4", moving(2))
    with pytest.raises(ganjax.UserError, match=r"^cannot write .*out\.mp4 with libx264 at 20000x2"):
        wide = np.zeros((2, 20000, 3), np.uint8)
        video.transform(source, tmp_path / "out.mp4", lambda frames: (wide for _ in frames), Encoding("h264"))
    with pytest.raises(ganjax.UserError, match=r"^cannot write .*out\.mp4"):
        video.transform(source, source / "out.mp4", lambda frames: frames)


def test_a_fault_midway_leaves_no_file_and_no_thread(tmp_path):
    def failing(frames):
        yield from itertools.islice(frames, 5)
        raise KeyboardInterrupt

    source, threads = make(tmp_path / "in.mp4", moving(50)), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        video.transform(source, tmp_path / "out.mp4", failing)
    assert list(tmp_path.iterdir()) == [source] and threading.active_count() == threads


def test_decoding_runs_only_a_little_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "QUEUE_BYTES", 3 * moving(1).nbytes)
    made = []

    def frames():
        for frame in moving(50):
            made.append(frame)
            yield frame

    assert all(len(made) <= number + 6 for number, _ in enumerate(video._ahead(frames())))
    assert len(made) == 50


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile clip.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{folder}/clip.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_is_not_followed(tmp_path, name, text):
    make(tmp_path / "clip.ts", moving(4))
    (tmp_path / name).write_text(text.format(folder=tmp_path))
    with pytest.raises(ganjax.UserError, match="not a video"):
        copy(tmp_path / name)
