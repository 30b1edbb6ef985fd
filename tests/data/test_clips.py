import numpy as np
import pytest

import ganjax
from ganjax.data import clips, framing
from ganjax.data.source import batch_at
from ganjax.io import images, video


def ramp(first, count=12):
    """Frames that are grey levels 4 apart, from `first`."""
    return np.broadcast_to(np.uint8(first + 4 * np.arange(count))[:, None, None, None], (count, 16, 16, 3))


@pytest.fixture
def folder(tmp_path):
    video.write(tmp_path / "train/a.mp4", ramp(0), video.Timeline.steady(12))
    images.write(tmp_path / "train/thumbnail.png", images.Picture(ramp(0)[0]))
    for i, frame in enumerate(ramp(60)):
        images.write(tmp_path / f"train/frames/b/frame{i}.png", images.Picture(frame))
    images.write(tmp_path / "train/strips/c.png", images.Picture(np.hstack(ramp(120))))
    images.write(tmp_path / "test/d.png", images.Picture(np.hstack(ramp(180))))
    return tmp_path


@pytest.mark.parametrize("memory", [0, 1 << 30])
def test_pairs_come_from_one_clip_with_their_own_poses(folder, memory, monkeypatch):
    monkeypatch.setattr(framing, "MEMORY_BYTES", memory)
    for name, first in (("a", 0), ("frames/b", 60), ("strips/c", 120)):
        rows = "".join(f"{i};0,5;{first + 4 * i};0\r\n" for i in range(12))
        (folder / f"train/{name}.csv").write_text(f"\ufeffframe;Pitch;Yaw;Roll\r\n{rows}")
    found = clips.open(folder, 8)
    assert {part: len(members) for part, members in found.items()} == {"train": 3, "test": 1}
    batch = batch_at(clips.Pairs(found["train"], 8), 0, 0, 36)
    levels, yaw = batch["frames"].mean((2, 3, 4)), batch["poses"][..., 0]
    np.testing.assert_allclose(levels, yaw, atol=1.9)
    assert (yaw[:, 0] // 60 == yaw[:, 1] // 60).all()
    assert len(set(yaw[:, 1])) == 36
    assert (yaw[:, 0] != yaw[:, 1]).mean() > 0.7


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train/a.csv", "yaw,pitch,roll\n1,2,3\n", "1 rows, but its clip has 12"),
        ("train/a.csv", "yaw,pitch,roll\n" + "1,,3\n" * 12, "every angle must be given"),
        ("train/a.csv", "yaw,pitch,roll\n" + "1,5,2,5,3,5\n" * 12, "more cells than the header"),
        ("train/a.csv", "yaw,pitch,roll\n" + "1,2,3\n" * 12, "some clips have poses, but not"),
        ("index.csv", "file,split\ntrain/a.mp4,train\n", "does not list test/d.png"),
        ("index.csv", "file,split\ntrain/a.mp4,dev\n", "'dev' is not train"),
        ("train/e.mp4", "not a video", r"e\.mp4: damaged"),
    ],
)
def test_mistakes_are_named(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(ganjax.UserError, match=message):
        clips.Pairs(clips.open(folder, 8)["train"], 8)


def test_an_index_matches_names_however_they_are_typed(tmp_path):
    images.write(tmp_path / "a/e\u0301.png", images.Picture(np.hstack(ramp(0))))
    (tmp_path / "index.csv").write_text("Split,File\n Test ,a\\\u00e9.png\n")
    assert list(clips.open(tmp_path, 8)) == ["test"]


def test_real_clips(data):
    found = clips.open(data / "video/actions", 64)
    assert (len(found["train"]), len(found["test"]), found["test"][0].count) == (28, 8, 114)
    frames = np.stack(list(found["test"][0].frames()))
    np.testing.assert_array_equal(found["test"][0].pick([113, 0, 57]), frames[[113, 0, 57]])
    assert clips.open_clip(data / "video/frame_strip.jpg", 32).count == 53
