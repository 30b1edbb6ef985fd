"""Labels, statistics and the choice among fits, none of which needs a network."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ganjax.gmvae.pose import annotations, companions, description, recordings, stability, summary
from ganjax.gmvae.pose.preparation import Settings
from ganjax.gmvae.pose.recordings import Recording
from ganjax.gmvae.pose.study import Study
from ganjax.io.tracks import from_array
from ganjax.types import UserError


def read(folder, text, first_frame=0, count=6):
    (folder / "m.csv").write_text(text, "utf-8", newline="")
    return {
        name: x.of(first_frame, count).tolist() for name, x in annotations.read(folder / "m.csv", 2).items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "frame,label\n1,1\n2,1\n3,\n4,none\n9,far\n",
        "\ufeffRater A\r\n\r\nFrame ; Label;\r\n4; None.\0;\r\n2,0;1,0;\r\n3;n/a;\r\n1;1;\r\n",
        ",Frame index,label,Notes,Time (s)\n0,1,1.0,checked,0.5\n1,2,1.0\n2,4,NONE,,2\n",
    ],
)
def test_labels_read_the_same_however_they_were_saved(tmp_path, text):
    assert read(tmp_path, text) == {"label": ["", "1", "1", "", "none", ""]}


@pytest.mark.parametrize(
    "text",
    [
        "label,start_frame,stop_frame\nrear,12,13\ngroom,9,12\n",
        "Start (s);Stop (s);Behavior\n6;7;rear\n4,5;6,5;groom\n",
    ],
)
def test_bouts_cover_their_frames_and_may_overlap(tmp_path, text):
    assert read(tmp_path, text, 10, 5) == {"label": ["groom", "groom", "groom + rear", "rear", "other"]}


@given(st.dictionaries(st.integers(0, 30), st.sampled_from(["a", "b c", "=1", "é"]), min_size=1))
def test_each_frame_gets_its_own_rows_label(tmp_path_factory, rows):
    text = "frame,x\n" + "".join(f"{frame},{label}\n" for frame, label in rows.items())
    assert read(tmp_path_factory.getbasetemp(), text, 5, 20) == {"x": [rows.get(i, "") for i in range(5, 25)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,label\n1,a\n1,b\n", "lines 2 and 3 are both frame 1"),
        ("frame,label\n1.000,a\n", "no thousands separator"),
        ("frame,label\n1,a,b\n", "line 2 has more cells"),
        ("frame,label\n1,\n", "no column with from 1 to 200"),
        ("label,start,stop\na,1,2\n", "no header row"),
        ("label,start_frame,stop_frame\na,3,2\n", "line 2 stops before it starts"),
        ("label,start_frame,stop_frame\na,1,2\nTotal,1,2\n", "spreadsheet's total"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=f"m.csv: .*{message}"):
        read(tmp_path, text)


def test_each_recording_gets_its_own_video_or_none():
    def match(tracks, videos):
        found = {Path(path): Path("videos") for path in videos.split()}
        return {
            k: str(x)
            for k, x in companions.match(recordings.find(tracks.split(), 30, None), found, "videos").items()
        }

    assert match("1DLC_x.h5 17DLC_x.h5", "17DLC_x_labeled.mp4 17.mp4") == {"17DLC_x": "17.mp4"}
    assert match("day1/m.csv day2/m.csv", "videos/day2/m.mp4") == {"day2_m": "videos/day2/m.mp4"}
    for tracks, videos, message in [
        ("day1/m.csv day2/m.csv", "m.mp4", "m.mp4 fits all of these"),
        ("m.csv", "m.mp4 m.avi", "give only one"),
        ("m1.csv", "m2.mp4", "is named like a recording"),
    ]:
        with pytest.raises(UserError, match=message):
            match(tracks, videos)


def test_bouts_and_transitions_stop_at_gaps_and_between_recordings():
    def result(clusters, fps):
        return SimpleNamespace(clusters=np.array(clusters), recording=Recording(Path(), "", fps, "bob", "g"))

    (animal,) = summary.by_animal([result([0, 0, 1, -1, 1, 1], 1), result([1, 1, 0, 0], 2)], 3)
    assert [x.tolist() for x in animal.bouts] == [[2, 1], [1, 2, 1], []]
    np.testing.assert_allclose(animal.shares, [3 / 7, 4 / 7, 0, 1 / 8])
    assert animal.transitions.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


def test_a_cluster_is_described_in_body_lengths_degrees_and_seconds():
    """A body of length 40 walks at 60 pixels a second towards another, which spins on the spot."""
    time, body = np.arange(120) / 30, np.array([20, 0, -20])
    z = np.stack([body + 60 * time[:, None], 400 + body * np.exp(1j * np.pi * time[:, None])], 1) + 100 + 100j
    tracks = from_array(np.stack([z.real, z.imag], -1), ["nose", "centre", "tail_base"])
    found = Study.of(recordings.find(["m.csv"], 30, None), Settings(), lambda _: tracks)
    result = SimpleNamespace(cleaned=found.recordings[0], clusters=np.zeros(120, int))
    measures = description.measures([result], 2, found.preparation)
    assert {name: x[0] for name, x in measures.items()} == pytest.approx(
        {
            "speed": 0.75,
            "turning": 90,
            "length": 1,
            "bend": 0,
            "distance": 7.025,
            "approach": 1.5,
            "partly_hidden": 0,
        },
        abs=0.01,
    )
    assert np.isnan([x[1] for x in measures.values()]).all()


def explained(ranks):
    """The share of the variance of (groups, animals) that lies between groups."""
    return ranks.mean(1).var() / ranks.var()


def signed(x):
    ranks = stats.rankdata(np.abs(x[1] - x[0]))
    return (ranks[x[1] > x[0]].sum() - ranks[x[1] < x[0]].sum()) / ranks.sum()


@pytest.mark.parametrize(
    ("groups", "paired", "test", "effect"),
    [
        (2, False, stats.mannwhitneyu, lambda x: np.sign(x[1] - x[0][:, None]).mean()),
        (3, False, stats.kruskal, lambda x: explained(stats.rankdata(x).reshape(x.shape))),
        (2, True, stats.wilcoxon, signed),
        (3, True, stats.friedmanchisquare, lambda x: explained(stats.rankdata(x, axis=0))),
    ],
)
def test_groups_are_compared_with_animals_as_the_samples(groups, paired, test, effect):
    shares = np.random.default_rng(0).random((groups, 5))
    animals = [
        summary.Animal(f"{a}" if paired else f"{g}{a}", f"g{g}", list(np.c_[[x, 1 - x, 0]]), None, unknown=x)
        for (g, a), x in np.ndenumerate(shares)
    ]
    (_, sizes, p, q), wanted = np.transpose(summary.compare(animals[::-1]).results), test(*shares).pvalue
    np.testing.assert_allclose(p, [wanted, wanted, 1, wanted])
    np.testing.assert_allclose(q, np.minimum(4 / 3 * p, 1))
    np.testing.assert_allclose(sizes[[0, 2, 3]], [effect(shares), 0, effect(shares)])
    assert not summary.compare(animals[:6]).results


def test_the_most_clusters_that_are_stable_are_chosen_with_their_most_typical_seed():
    frames, noise = np.arange(300), np.random.default_rng(0).integers(4, size=(3, 300))
    thirds = [np.digitize(frames, [100, edge]) for edge in (190, 200, 210)]
    fits = {
        (k, seed): x
        for seed in range(3)
        for k, x in {2: frames // 150, 3: thirds[seed], 4: noise[seed]}.items()
    }
    fits[3, 2] = 2 - fits[3, 2]
    best, agreement, each = stability.choose(fits)
    assert (best, agreement[2, 0]) == ((3, 1), 1)
    np.testing.assert_allclose(each, [1, *[(90 / 100 + 100 / 110) / 2] * 2])
    fits = {(2, 0): frames // 150, (2, 1): frames // 200, (4, 0): noise[0], (4, 1): noise[1]}
    assert stability.choose(fits)[0] == (2, 0)
