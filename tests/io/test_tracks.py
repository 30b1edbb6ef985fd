import json
import pickle
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ganjax.io import tracks
from ganjax.types import UserError

TABLE = """scorer,s,s,s,s,s,s
bodyparts,nose,nose,nose,tail,tail,tail
coords,x,y,likelihood,x,y,likelihood
0,1.5,2,0.9,1003.25,4,1
1,,,,7,8,0.5
2,9,10,0.25,11,12,1
"""
XY = [[[1.5, 2], [1003.25, 4]], [[np.nan, np.nan], [7, 8]], [[9, 10], [11, 12]]]
LINES = TABLE.splitlines(keepends=True)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tracks") / "a.csv"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tracks.read(path)

    return read


SAVED_AGAIN = {
    "clean": TABLE,
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old mac": TABLE.replace("\n", "\r"),
    "german": "sep=;\n" + TABLE.replace(",", ";").replace(".", ","),
    "tabs and spaces": TABLE.replace(",", " \t "),
    "quoted": "\n".join('"' + line.replace(",", '","').replace(".", ",") + '"' for line in TABLE.split()),
    "titled and padded": "Mouse 3\n\n" + TABLE.replace("\n", ",,\n,,,,\n"),
    "indexed again": "".join(f"{i},{line}" for i, line in enumerate(LINES)),
    "annotated": TABLE.replace("\n", ",checked\n"),
    "frames last": "".join("{1},{0}\n".format(*line.split(",", 1)) for line in TABLE.split()),
    "sorted": "".join(LINES[:3] + LINES[:2:-1]),
    "merged headers": TABLE.replace("nose,nose,nose,tail,tail,tail", "nose,,,tail,,"),
    "r": TABLE.replace(",,,,", ",NA,NA,NA,"),
    "absent as zeros": TABLE.replace(",,,,", ",0,0,0,"),
    "named columns": "frame,nose_x,nose_y,nose_p,tail_x,tail_y,tail_p\n" + "".join(LINES[3:]),
}


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    found = read(SAVED_AGAIN[form])
    assert (found.animals, found.parts, found.first_frame) == (("",), ("nose", "tail"), 0)
    np.testing.assert_array_equal(found.xy[:, 0], XY)
    np.testing.assert_allclose(found.confidence[:, 0], [[0.9, 1], [0, 0.5], [0.25, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("frame,label\n0,1\n", "no header row"),
        ("".join(LINES[:3]), "no frames"),
        (TABLE.encode("utf-16"), "not UTF-8"),
        (TABLE + LINES[-1], "frame 2 has more than one row"),
        (TABLE + "3,1,2,1,3", "line 7 has 5 cells"),
        (TABLE.replace("1.5", "1,5"), "line 4 has 8 cells"),
        (TABLE + "Total,1,2,1,3,4,1", "line 7 has 'Total'"),
        (TABLE.replace(",11,", ',"1,100",'), "both 1.5 on line 4 and 1,100 on line 6"),
        (TABLE.replace(",11,", ",11px,"), "line 6 has '11px'"),
        ("a.x,a.y,a.p\n1,2,90\n1,2,3\n1,2,99\n", "in per cent"),
        ("video_path,frame_idx,a.x,a.y\nm.mp4,0,1,2\nn.mp4,1,3,4\n", "tracks of 2 videos"),
        (TABLE.replace("likelihood", "z"), "3-D"),
        (TABLE.replace("tail", "nose"), "two columns for x of nose"),
        (TABLE + "900000000,1,2,1,3,4,1", "over the limit"),
        ("track,frame_idx,a.x,a.y\n,0,1,2\n,0,3,4\n", "no track names"),
        ("track,frame_idx,a.x,a.y\nm,1,1,2\nm,2,3,4\nTotal,3,4,6\n", "last row is a spreadsheet's Total"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(UserError, match=f"a.csv: .*{message}"):
        read(text)


def test_likelihoods_may_pass_one(read):
    found = read(TABLE.replace("0.9", "12.3").replace("0.5", "3.5").replace(",1\n", ",2.5\n"))
    np.testing.assert_allclose(found.confidence[:, 0], [[12.3, 2.5], [0, 3.5], [0.25, 2.5]])


def test_thousands_of_tracks_that_never_overlap_are_one_animal(read):
    rows = "".join(f"track_{frame // 5},{frame},{frame + 1},1,2,2\n" for frame in range(20_000))
    found = read("track,frame_idx,a.x,a.y,b.x,b.y\n" + rows)
    assert (found.animals, len(found.fragments)) == (("",), 4000)
    np.testing.assert_array_equal(found.xy[:, 0, 0, 0], np.arange(20_000) + 1)
    assert np.flatnonzero(found.only(["track_1"]).confidence[:, 0, 0]).tolist() == [5, 6, 7, 8, 9]


def test_frames_keep_their_numbers(read):
    cropped = read("".join(LINES[:3]) + "500,1,2,1,3,4,1\n502,1,2,1,3,4,1\n")
    assert (cropped.first_frame, cropped.confidence[:, 0, 0].tolist()) == (500, [1, 0, 1])
    sleap = read("track,frame_idx,instance.score,a.x,a.y,a.score\nm,2,1,1,2,\nf,1,1,3,4,0.7\nf,2,1,5,6,1\n")
    assert (sleap.animals, sleap.parts) == (("f", "m"), ("a",))
    np.testing.assert_allclose(sleap.confidence[..., 0], [[0, 0], [0.7, 0], [1, 1]])


@pytest.mark.parametrize(
    ("names", "animals", "parts", "others"),
    [
        ("B_Nose B_Tail_base W_Nose W_Tail_base led", ("B", "W"), ("Nose", "Tail_base"), ("led",)),
        ("Nose_1 Ear_left_1 Nose_2 Ear_left_2", ("1", "2"), ("Nose", "Ear_left"), ()),
        (
            "left_head left_paw right_head right_paw",
            ("",),
            ("left_head", "left_paw", "right_head", "right_paw"),
            (),
        ),
    ],
)
def test_animals_named_in_the_parts_are_told_apart(names, animals, parts, others):
    found = tracks.from_array(np.ones((1, len(names.split()), 2)), names.split())
    assert (found.animals, found.parts, found.others) == (animals, parts, others)


@given(
    st.lists(st.lists(st.floats(1, 4096, width=32), min_size=4, max_size=4), min_size=1, max_size=5),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]),
)
def test_numbers_survive_any_separator_and_decimal_mark(read, rows, marks):
    lines = [["a.x", "a.y", "b.x", "b.y"], *([str(v).replace(".", marks[1]) for v in row] for row in rows)]
    assert read("\n".join(map(marks[0].join, lines))).xy.reshape(-1, 4).tolist() == rows


@given(st.integers(0, len(TABLE)), st.integers(0, 12), st.text('\n\r,;"0e9.-x \0é', max_size=6))
def test_a_damaged_table_is_read_or_refused_but_never_crashes(read, start, length, text):
    try:
        found = read(TABLE[:start] + text + TABLE[start + length :])
    except UserError as error:
        assert "a.csv: " in str(error)
    else:
        assert found.xy.shape == (*found.confidence.shape, 2)


def test_hdf5_runs_no_code_and_allocates_nothing_vast(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    with h5py.File(tmp_path / "trap.h5", "w") as file:
        file.create_dataset("df/table", data=np.zeros(2))
        file["df"].attrs.update(pandas_type="frame_table", values_cols=np.bytes_(pickle.dumps(Trap(), 0)))
    with h5py.File(tmp_path / "vast.h5", "w") as file:
        file.update(node_names=[b"a"], track_names=[b"m"])
        file.create_dataset("tracks", (1, 2, 1, 10**11), "f8", chunks=(1, 2, 1, 100))
    (tmp_path / "cut.h5").write_bytes((tmp_path / "trap.h5").read_bytes()[:900])
    for name, message in {"trap": "damaged", "vast": "over the limit", "cut": "damaged"}.items():
        with pytest.raises(UserError, match=f"{name}.h5: .*{message}"):
            tracks.read(tmp_path / f"{name}.h5")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
def test_hdf5_that_would_loop_for_ever_or_read_another_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("ganjax.io.tracks.LEAST_SECONDS", 2)
    (tmp_path / "private").write_bytes(bytes(range(32)))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update(node_names=[b"a"], track_names=[b"m"])
        file.create_dataset("tracks", (1, 2, 1, 2), "f8", external=[(str(tmp_path / "private"), 0, 32)])
    with h5py.File(tmp_path / "linked.slp", "w") as file:
        file.update(videos_json=[b"{}"], points=h5py.ExternalLink(str(path), "tracks"))
    for name in ("a.h5", "linked.slp"):
        with pytest.raises(UserError, match="outside itself"):
            tracks.read(tmp_path / name)
    with h5py.File(path, "w") as file:
        file.update(node_names=[b"a"], track_names=[b"m"], tracks=np.ones((1, 2, 1, 2)))
    content = bytearray(path.read_bytes())
    content[content.index(b"GCOL") + 25] = 1  # the size of the first string in the global heap
    path.write_bytes(content)
    with pytest.raises(UserError, match=r"a\.h5: it is damaged"):
        tracks.read(path)


def values(found, parts, animal=0):
    whole = np.concatenate([found.xy, found.confidence[..., None]], -1)
    return whole[:, animal, [found.parts.index(part) for part in parts]]


def test_the_awkward_files_give_their_expected_results(data):
    folder = data / "awkward" / "pose"
    expected = json.loads((folder / "expected.json").read_text())
    parts = expected["clean.csv"]["parts"]
    clean = values(tracks.read(folder / "clean.csv"), parts)
    np.testing.assert_allclose(clean[0], expected["clean.csv"]["first_frame"], rtol=1e-6)
    np.testing.assert_allclose(
        clean[..., :2].mean((0, 1), float), expected["clean.csv"]["mean_xy"], rtol=1e-6
    )
    for name, answer in expected.items():
        want, found = clean[: answer.get("first_frames")].copy(), tracks.read(folder / name)
        want[slice(*answer.get("except_frames", (0, 0)))] = np.nan, np.nan, 0
        kept = [part != answer.get("except_part") for part in parts]
        np.testing.assert_allclose(values(found, parts)[:, kept], want[:, kept], rtol=1e-6, err_msg=name)
        assert list(found.animals) == answer.get("individuals", ["track_0" if "sleap" in name else ""])
    other = values(tracks.read(folder / "two_animals.csv"), parts, 1)[..., :2].mean((0, 1), float)
    np.testing.assert_allclose(
        other, expected["two_animals.csv"]["by_individual"]["mouse_b"]["mean_xy"], rtol=1e-6
    )


def test_real_trackers_files_are_read(data):
    found = {path.name: tracks.read(path) for path in (data / "pose" / "formats").iterdir()}
    assert {name: t.xy.shape[:3] for name, t in found.items()} == {
        "bsoid_clip1.h5": (7200, 1, 6),
        "deepof_madlc.csv": (97, 2, 14),
        "deepof_madlc.h5": (100, 2, 14),
        "deepof_prefixed_two_mice.csv": (98, 2, 14),
        "deepof_prefixed_two_mice.h5": (100, 2, 14),
        "deepof_single.csv": (97, 1, 14),
        "deepof_single.h5": (100, 1, 14),
        "deepof_sleap.analysis.h5": (101, 1, 14),
        "ethome_openfield_missingdata.csv": (2330, 1, 4),
    }
    text, binary = (found[f"deepof_prefixed_two_mice.{suffix}"] for suffix in ("csv", "h5"))
    np.testing.assert_allclose(values(text, text.parts, 1), values(binary, text.parts, 1)[:98], rtol=1e-6)
    with h5py.File(data / "pose" / "formats" / "deepof_sleap.analysis.h5") as file:
        np.testing.assert_allclose(found["deepof_sleap.analysis.h5"].xy[7, 0], file["tracks"][0, ..., 7].T)
