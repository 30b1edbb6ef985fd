"""YuNet's test needs its file in the download cache. The others use a stand-in that finds white squares."""

import numpy as np
import pytest
from PIL import Image

from ganjax.data import clips, faces, pictures
from ganjax.io import images, video
from ganjax.io.images import Picture
from ganjax.types import UserError
from tests.facevid.support import find_squares, scene


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(faces, "detect", find_squares)


def centres(frames):
    squares = np.array(faces.follow(map(Picture, frames), "clip"))
    return squares[:, :2] + squares[:, 2:] / 2


@pytest.mark.skipif(not faces.YUNET.path.exists(), reason="YuNet has not been downloaded")
def test_yunet_finds_a_face_at_any_size_and_none_in_a_cup():
    pytest.importorskip("onnxruntime")
    from skimage import data, feature

    photo = pictures.photo("astronaut.png")
    (box,) = feature.Cascade(data.lbp_frontal_face_cascade_filename()).detect_multi_scale(
        photo[:256], 1.2, 1, (80, 80), (123, 123)
    )
    middle = np.array([box["c"], box["r"]]) + box["width"] / 2
    for scale, left in ((1, 0), (0.4, 0), (3, 150)):
        part = Image.fromarray(photo[:400, left:])
        pixels = np.asarray(part.resize([round(scale * side) for side in part.size]))
        (face,) = faces.detect(Picture(pixels))
        np.testing.assert_allclose(face.centre / scale + [left, 0], middle, atol=10)
        assert 90 < face.height / scale < 130
        assert face.landmarks[:2, 1].max() < face.landmarks[2, 1] < face.landmarks[3:, 1].min()
    assert faces.detect(Picture(pictures.photo("coffee.png"))) == []
    assert faces.detect(Picture(np.zeros((1, 900, 1), np.uint16))) == []


def test_the_crop_stays_still_while_the_face_trembles_or_is_lost(stand_in):
    frames = [scene((40 + i % 3, 30 - i % 2, 20)) if not 12 < i < 22 else scene() for i in range(40)]
    assert set(faces.follow(map(Picture, frames), "clip")) == {(29, 18, 24)}


def test_the_crop_follows_a_face_that_walks_and_then_rests(stand_in):
    path = np.clip(np.arange(120) - 10, 20, 70)
    x = centres(scene((x, 30, 20)) for x in path)[:, 0]
    assert abs(x - path).max() <= 5
    assert np.diff(x).min() == 0 and np.diff(x).max() <= 2
    assert np.ptp(x[-15:]) == 0


def test_it_keeps_to_one_of_two_faces(stand_in, caplog):
    first, hidden, later = (
        scene((20, 30, 24), (70, 30, 20)),
        scene((70, 30, 20)),
        scene((20, 30, 24), (70, 30, 30)),
    )
    assert (centres([first] * 10 + [hidden] * 10 + [later] * 20) == [20.5, 30.5]).all()
    assert "clip has 2 faces; the largest is used" in caplog.text


def test_clips_are_cropped_around_the_face_or_refused(stand_in, tmp_path):
    for i in range(3):
        images.write(tmp_path / f"clips/a/{i}.png", Picture(scene((80, 10, 20))))
    video.write(
        tmp_path / "clips/b.gif", [scene((20 + i, 40, 30)) for i in range(3)], video.Timeline.steady(3)
    )
    found = clips.open(tmp_path / "clips", 12, crop="face")["train"]
    assert len(found) == 2
    for clip in found:
        frames = np.stack(list(clip.frames()))
        assert frames[:, 3:9, 3:9].min() > 240 and frames[0, -1, 0].max() < 128
        np.testing.assert_array_equal(clip.pick([2, 0]), frames[[2, 0]])

    images.write(tmp_path / "clips/c.png", Picture(np.zeros((8, 24, 3), np.uint8)))
    (tmp_path / "clips/b.gif").unlink()
    with pytest.raises(UserError, match=r"c\.png: no face was found.*--crop middle"):
        clips.open(tmp_path / "clips", 12, crop="face")
