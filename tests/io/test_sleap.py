"""Files that sleap-io itself writes."""

import datetime
import json
import socketserver
import sys
import threading

import h5py
import numpy as np
import pytest

from ganjax.io import tracks
from ganjax.types import UserError

sio = pytest.importorskip("sleap_io")
PARTS = ["nose", "left.ear", "tail_base"]
XY = np.random.default_rng(0).integers(1, 99, (8, 2, 3, 2)).astype(np.float32)
XY[[0, 5]] = XY[3, 0] = XY[6, 1, 1] = np.nan  # frames with no animal, one with only the second, a hidden part


@pytest.fixture(autouse=True)
def in_this_process(request, monkeypatch):
    """A process for each file would import sleap-io each time."""
    if "isolated" not in request.node.name:
        monkeypatch.setattr("ganjax.io.isolation.read", lambda reader, path, **_: reader(path))


def labels(xy=XY, names="fm", video="clip.mp4", frames=None):
    skeleton, animals = (
        sio.Skeleton(list(PARTS), [(0, 1)], name="mouse"),
        [name and sio.Track(name) for name in names],
    )
    if isinstance(video, str):
        video = sio.Video(
            video, backend_metadata={"filename": video, "shape": (8, 99, 99, 1)}, open_backend=False
        )

    def poses(frame):
        return [
            sio.PredictedInstance.from_numpy(points, skeleton, np.full(3, 0.75), 0.9, track or None)
            for points, track in zip(xy[frame], animals, strict=True)
            if not np.isnan(points).all()
        ]

    return sio.Labels([sio.LabeledFrame(video, f, poses(f)) for f in frames or range(len(xy)) if poses(f)])


def assert_reads(path, xy, animals=("f", "m"), score=0.75):
    found = tracks.read(path)
    assert found.animals == animals
    order, want = [found.parts.index(part) for part in PARTS], xy[found.first_frame :]
    np.testing.assert_array_equal(found.xy[:, :, order], want)
    if score:
        np.testing.assert_array_equal(found.confidence[:, :, order], score * ~np.isnan(want[..., 0]))


WRITERS = {
    "a.slp": sio.save_slp,
    "matlab.h5": sio.save_analysis_h5,
    "standard.h5": lambda found, path: sio.save_analysis_h5(found, path, preset="standard"),
    **{
        f"{layout}.csv": lambda found, path, layout=layout: sio.save_csv(found, path, format=layout)
        for layout in ("frames", "sleap", "instances", "points", "dlc")
    },
    "padded.csv": lambda found, path: sio.save_csv(found, path, format="frames", include_empty=True),
    "by_track.csv": lambda found, path: sio.codecs.to_dataframe(found, "frames", instance_id="track").to_csv(
        path
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_animals_keep_their_identity_when_one_is_missed(tmp_path, name):
    WRITERS[name](labels(), str(tmp_path / name))
    assert_reads(tmp_path / name, XY, score=1 if name == "dlc.csv" else 0.75)  # it writes no scores there


@pytest.mark.parametrize("name", WRITERS)
def test_one_animal_split_over_tracks_is_joined(tmp_path, name):
    split = np.stack([XY[:, 1]] * 2, 1)
    split[4:, 0] = split[:4, 1] = np.nan
    WRITERS[name](labels(split, ["track_0", "track_1"]), str(tmp_path / name))
    assert_reads(tmp_path / name, XY[:, 1:], ("",), score=None)


@pytest.mark.parametrize("name", ["a.slp", "frames.csv", "sleap.csv", "points.csv"])
def test_a_persons_correction_wins_and_untracked_pairs_are_refused(tmp_path, name):
    corrected, want = labels(), XY.copy()
    frame, want[1, 0] = corrected[0], 50
    frame.instances.append(sio.Instance.from_numpy(want[1, 0], corrected.skeleton, frame.instances[0].track))
    WRITERS[name](corrected, str(tmp_path / name))
    assert_reads(tmp_path / name, want, score=None)
    WRITERS[name](labels(names=["", ""]), str(tmp_path / name))
    with pytest.raises(UserError, match="no track names"):
        tracks.read(tmp_path / name)


def test_a_project_of_several_videos_is_refused_with_advice(tmp_path):
    both = labels()
    both.append(sio.LabeledFrame(sio.Video("other.mp4", open_backend=False), 0, list(both[0].instances)))
    both.save(str(tmp_path / "a.slp"))
    with pytest.raises(UserError, match=r"2 videos.*sio export"):
        tracks.read(tmp_path / "a.slp")


def test_nwb_keeps_names_and_gaps(tmp_path):
    whole = np.nan_to_num(XY, nan=7)  # sleap-io cannot write a frame without animals
    whole[3, 0] = whole[6, 1, 1] = whole[:2, 1] = np.nan
    sio.save_nwb(labels(whole), tmp_path / "a.nwb")
    assert_reads(tmp_path / "a.nwb", whole)


def test_nwb_of_another_tracker_counts_frames_by_its_clock(tmp_path):
    from ndx_pose import PoseEstimation, PoseEstimationSeries
    from pynwb import NWBHDF5IO, NWBFile

    kept = [1, 2, 3, 4, 6, 7]
    times = 1000 + np.array(kept) / 29.97 + np.random.default_rng(0).normal(0, 0.002, 6)
    about = {"timestamps": times, "confidence": np.full(6, 0.75), "reference_frame": "top left"}
    series = [PoseEstimationSeries(name=part, data=XY[kept, 1, p], **about) for p, part in enumerate(PARTS)]
    file = NWBFile("session", "1", datetime.datetime(2021, 1, 1, tzinfo=datetime.UTC))
    file.create_processing_module("behavior", "poses").add(
        PoseEstimation(pose_estimation_series=series, name="mouse")
    )
    with NWBHDF5IO(tmp_path / "a.nwb", "w") as writer:
        writer.write(file)
    assert_reads(tmp_path / "a.nwb", XY[1:, 1:], ("mouse",))


def test_jabs_is_read_through_sleap_io(tmp_path):
    points = np.random.default_rng(0).integers(1, 99, (5, 12, 2), np.uint16)
    with h5py.File(tmp_path / "m_pose_est_v2.h5", "w") as file:
        file.update({"poseest/points": points, "poseest/confidence": np.full((5, 12), 0.75)})
    found = tracks.read(tmp_path / "m_pose_est_v2.h5")
    np.testing.assert_array_equal(found.xy[:, 0], points[..., ::-1])  # it stores y first
    assert (found.parts[0], found.confidence.max()) == ("NOSE", 0.75)


def test_no_video_that_a_file_names_is_opened(tmp_path, monkeypatch):
    touched, real_open = [], open

    class Server(socketserver.BaseRequestHandler):
        def handle(self):
            touched.append("the address")

    def spy(file, *args, **options):
        touched.extend([file] if str(file).endswith("clip.mp4") else [])
        return real_open(file, *args, **options)

    one, local = labels(XY[:, 1:], "m", "PLACEHOLDER.mp4"), tmp_path / "clip.mp4"
    local.touch()
    monkeypatch.setattr("builtins.open", spy)
    with socketserver.TCPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for video in (local.as_posix(), f"http://127.0.0.1:{server.server_address[1]}/clip.mp4"):
            one.save(str(project := tmp_path / "a.slp"))
            with h5py.File(project, "r+") as file:
                described = file["videos_json"][0].replace(b"PLACEHOLDER.mp4", video.encode())
                del file["videos_json"]
                file["videos_json"] = np.array([described])
            assert_reads(project, XY[:, 1:], ("m",))
            sio.save_labelstudio(one, str(studio := tmp_path / "a.json"))
            studio.write_text(studio.read_text().replace("PLACEHOLDER.mp4", video))
            assert_reads(studio, XY[:, 1:], ("",), score=None)
        server.shutdown()
    assert not touched


def test_an_isolated_reader_gives_its_result_and_its_refusals(tmp_path):
    labels().save(str(tmp_path / "a.slp"))
    assert_reads(tmp_path / "a.slp", XY)
    (tmp_path / "coco.json").write_text(
        json.dumps({"images": [], "annotations": [], "categories": [{"keypoints": PARTS}]})
    )
    with pytest.raises(UserError, match=r"coco\.json: it is a COCO file"):
        tracks.read(tmp_path / "coco.json")


def test_without_sleap_io_the_extra_is_named(tmp_path, monkeypatch):
    labels().save(str(tmp_path / "a.slp"))
    monkeypatch.setitem(sys.modules, "sleap_io", None)
    with pytest.raises(UserError, match=r"ganjax\[sleap\]"):
        tracks.read(tmp_path / "a.slp")
