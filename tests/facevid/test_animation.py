import dataclasses
import json
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import ganjax
from ganjax.cli import main
from ganjax.data import clips, faces
from ganjax.facevid import Geometry, Pose, Transfer, animate, animate_file, track
from ganjax.facevid.portrait import Portrait
from ganjax.io import images, video
from ganjax.nn.resize import bicubic
from tests.facevid.support import SIZE, find_squares, random_model, scene
from tests.io.video.support import frames_of
from tests.support import photo

MODEL, RNG = random_model(), np.random.default_rng(0)
DRIVER = np.stack([np.roll(photo(SIZE, SIZE), i, 1) * np.uint8(i % 3 + 1) for i in range(11)])
CANONICAL = RNG.normal(size=(1, 5, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("model.safetensors")
    images.write("face.png", images.Picture(photo(20, 30)))
    images.write("strip.png", images.Picture(np.hstack(DRIVER)))


def poses(*rows):
    """Each row is yaw, pitch, roll and a shift along x."""
    rows = np.float32(rows)
    return Pose(rows[:, :3], rows[:, 3:] * np.float32([1, 0, 0]), np.zeros((len(rows), 5, 3), np.float32))


def placed(*rows):
    return np.asarray(Geometry(5).place(CANONICAL, poses(*rows)))


def moved(own, *driver, **transfer):
    return Transfer(**transfer).keypoints(Geometry(5), CANONICAL, poses(own), poses(*driver))


def test_motion_is_absolute_or_relative_to_the_frame_most_like_the_source():
    own, driver = (10, 0, 0, 0), [(40, 5, 0, 0.5), (10, 0, 0, 0.5), (10, 0, 0, 0.7)]
    np.testing.assert_allclose(moved(own, *driver, relative=False), placed(*driver), atol=1e-6)
    np.testing.assert_allclose(moved(own, *driver), placed((40, 5, 0, 0), own, (10, 0, 0, 0.2)), atol=1e-6)
    np.testing.assert_allclose(moved(own, *driver, start=0)[:1], placed(own), atol=1e-6)
    np.testing.assert_allclose(moved(own, *driver, movement=2)[2:], placed((10, 0, 0, 0.4)), atol=1e-6)


@pytest.mark.parametrize("transfer", [{"relative": False}, {"start": 0}, {"start": 0, "movement": 3}])
def test_free_view_holds_the_asked_angle(transfer):
    got = moved((10, 5, 0, 0), (40, 5, 0, 0), (-30, 5, 0, 0), yaw=25, **transfer)
    np.testing.assert_allclose(got, placed((25, 5, 0, 0), (25, 5, 0, 0)), atol=1e-5)


def test_placing_keypoints_is_compiled_once(monkeypatch):
    """It was once compiled for every clip, which only the command line's compilation cache hid."""
    traced, rotation = [], Geometry.rotation
    monkeypatch.setattr(Geometry, "rotation", lambda *args: traced.append(1) or rotation(*args))
    pose = Pose(np.zeros((1, 3)), np.zeros((1, 3)), np.zeros((1, 37, 3)))  # a size no other test compiles
    for _ in range(3):
        Transfer(relative=False).keypoints(Geometry(37), pose.expression, pose, pose)
    assert len(traced) == 1


def test_adapting_scales_by_length_and_not_by_volume():
    driver = poses((0, 0, 0, 0), (0, 0, 0, 1))._replace(expression=CANONICAL.repeat(2, 0))  # twice as large
    got = Transfer(start=0, adapt_scale=True).keypoints(Geometry(5), CANONICAL, poses((0, 0, 0, 0)), driver)
    np.testing.assert_allclose(got[1:], placed((0, 0, 0, 0.5)), atol=1e-5)


def test_batched_frames_equal_those_made_one_by_one():
    got = animate(MODEL, DRIVER[0], DRIVER, relative=False)
    want = np.concatenate([MODEL(DRIVER[:1], frame[None]) for frame in DRIVER])
    np.testing.assert_allclose(got, 255 * want, atol=0.51)
    assert np.ptp(got, axis=0).max() > 3


def test_a_wide_source_is_cropped_and_not_squashed():
    wide = np.pad(DRIVER[0], ((0, 0), (9, 9), (0, 0)))
    np.testing.assert_array_equal(
        animate(MODEL, wide, DRIVER), animate(MODEL, DRIVER[0], track(MODEL, DRIVER))
    )


def test_another_codec_writes_the_video_again():
    video.write(Path("in.gif"), [photo(16, 16), photo(16, 16)[::-1]], video.Timeline.steady(2))
    for codec in ("h264", "ffv1"):
        animate_file(MODEL, "face.png", "in.gif", "out.mkv", codec=codec)
        with av.open("out.mkv") as reader:
            assert (reader.streams.video[0].name, len(list(reader.decode()))) == (codec, 2)


def test_awkward_videos_keep_their_timing_sound_and_rotation(data):
    folder = data / "awkward/video"
    for name, want in json.loads((folder / "expected.json").read_text()).items():
        if "error" in want:
            with pytest.raises(ganjax.UserError, match=f"{name}: .*truncated"):
                animate_file(MODEL, "face.png", folder / name, "bad.mp4")
            continue
        animate_file(MODEL, "face.png", folder / name, "out.mp4", save_keypoints="motion.npz")
        animate_file(MODEL, "face.png", "motion.npz", "replayed.mp4")
        made = frames_of("out.mp4")
        np.testing.assert_equal(frames_of("replayed.mp4"), made)
        times = want.get("times", np.arange(12) / float(Fraction(want["rate"])))
        np.testing.assert_allclose([time for time, _ in made], times, atol=1e-3)
        with av.open("out.mp4") as reader:
            assert reader.streams.video[0].average_rate == Fraction(want["rate"])
            assert bool(reader.streams.audio) == want["has_audio"]

        side = min(want["width"], want["height"])
        clip, margin = (
            clips.open_clip(folder / name, side),
            (np.array([want["width"], want["height"]]) - side) // 2,
        )
        seen = [np.argwhere(f.mean(-1) > 0.8 * f.mean(-1).max()).mean(0)[::-1] for f in clip.frames()]
        np.testing.assert_allclose((seen + margin)[2:9], want["centres"][2:9], atol=1)
        np.testing.assert_array_equal(clip.pick([7, 2]), np.stack(list(clip.frames()))[[7, 2]])


def test_a_long_driver_is_never_held_in_memory(tmp_path):
    def peak(count):
        frames = (np.full((96, 96, 3), i % 256, np.uint8) for i in range(count))
        video.write(tmp_path / "in.mp4", frames, video.Timeline.steady(count))
        tracemalloc.start()
        animate_file(MODEL, "face.png", "in.mp4", "out.mp4")
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(40)
    assert peak(400)[0] - peak(40)[0] < 360 * 1000  # a frame is 27,648 bytes


def test_the_command_takes_a_strip(capsys):
    assert (
        main(
            [
                "animate",
                "model.safetensors",
                "--source",
                "face.png",
                "--driving",
                "strip.png",
                "--out",
                "a.mp4",
            ]
        )
        == 0
    )
    assert capsys.readouterr().out == "a.mp4\n"
    assert len(frames_of("a.mp4")) == len(DRIVER)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("unposed.safetensors --yaw 20", "free view needs"),
        ("bicubic", "kind facevid, not esrgan"),
        ("model.safetensors --start 11", "from 0 to 10"),
        ("model.safetensors --absolute --movement 2", "only to relative"),
        ("model.safetensors --out a.jpg", "must end in"),
        ("model.safetensors --driving a.mp4", "overwrite"),
        ("model.safetensors --driving face.png", "not a strip"),
        ("model.safetensors --driving other.npz", "it lacks 'format_version'"),
    ],
)
def test_mistakes_are_named(words, message, capsys):
    dataclasses.replace(MODEL, posed=False).save("unposed.safetensors")
    np.savez("other.npz", x=1)
    Path("a.mp4").touch()
    model, *rest = words.split()
    assert (
        main(["animate", model, "--source", "face.png", "--driving", "strip.png", "--out", "a.mp4", *rest])
        == 2
    )
    assert message in capsys.readouterr().err


@pytest.fixture
def face_model(monkeypatch):
    monkeypatch.setattr(faces, "detect", find_squares)
    return MODEL.replace(crop="face")


def test_the_animated_face_is_pasted_into_the_photo(face_model):
    source, driver = scene((80, 10, 20)), [scene((30 + i, 30, 30)) for i in range(3)]
    got = animate(face_model, source, driver, relative=False)
    bare = animate(face_model, source, driver, relative=False, paste=False)
    assert (got.shape, bare.shape) == ((3, 60, 100, 3), (3, SIZE, SIZE, 3))
    changed = np.argwhere((got != source).any((0, 3)))
    assert (changed.min(0).tolist(), changed.max(0).tolist()) == ([0, 69], [20, 90])  # the crop is 24 wide
    np.testing.assert_allclose(got[:, 4:16, 74:86], bicubic(bare, 24, 24)[:, 6:18, 6:18], atol=12)
    assert animate(face_model, source, driver, crop="middle").shape == bare.shape


def test_a_pasted_crop_fades_into_the_photo():
    portrait = Portrait(np.zeros((200, 150, 3), np.uint8), faces.Square(100, 50, 100))
    column = portrait.paste(np.full((8, 8, 3), 200, np.uint8))[:, 149, 0].astype(int)
    assert not column[:51].any() and not column[149:].any() and (column[58:142] == 200).all()
    assert abs(np.diff(column)).max() < 45


def test_the_command_pastes_into_a_shrunk_photo_or_says_that_there_is_no_face(face_model, capsys):
    face_model.save("model.safetensors")
    images.write("large.png", images.Picture(scene((80, 10, 20)).repeat(2, 0).repeat(2, 1)))
    video.write(Path("in.gif"), [scene((30 + i, 30, 30)) for i in range(3)], video.Timeline.steady(3))
    images.write("none.png", images.Picture(scene()))
    words = ["animate", "model.safetensors", "--driving", "in.gif", "--out", "a.mp4", "--max-side", "100"]
    assert main([*words, "--source", "none.png"]) == 2
    assert "none.png: no face was found" in capsys.readouterr().err
    assert main([*words, "--source", "large.png"]) == 0
    assert [frame.shape for frame in (p.pixels for p in clips.video_pictures(Path("a.mp4")))] == [
        (60, 100, 3)
    ] * 3
