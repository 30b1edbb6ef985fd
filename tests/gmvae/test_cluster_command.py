import contextlib
import csv
import io
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score

import ganjax
from ganjax import cli
from ganjax.gmvae.pose.labelling import label
from ganjax.gmvae.pose.simulation import simulate
from ganjax.io import video
from ganjax.training.loop import StageRun

GROUP = "=<script>$x^$"


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        return cli.main(["cluster", *map(str, words)]), errors.getvalue()


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def clusters(path):
    return np.array([int(row["cluster"]) for row in table(path)])


def save(path, tracks, move=lambda xy: xy):
    path.parent.mkdir(exist_ok=True)
    np.savez(
        path, tracks=np.concatenate([move(tracks.xy), tracks.confidence[..., None]], -1), parts=tracks.parts
    )


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One job on two mice, at two rates and with one file name, and on a damaged file."""
    root, mice = (
        tmp_path_factory.mktemp("lab"),
        {"a": simulate(60, 20, seed=5), "b": simulate(60, 50, seed=6)},
    )
    mice["a"][0].confidence[100:140] = 0
    for name, (tracks, _) in mice.items():
        save(root / name / "m.npz", tracks)
    (root / "bad.csv").write_text("nothing")
    (root / "meta.csv").write_text(f"file,fps,group\na/m.npz,20,control\nb/m.npz,50,{GROUP}\nbad,1,\n")
    rows = (f"{frame},{GROUP if state else 'Rest'}\n" for frame, state in enumerate(mice["b"][1]))
    (root / "b/m_labels.csv").write_text("frame,label\n" + "".join(rows))
    options = "--labels", root, "--out", root / "out", "--steps", 400, "--clusters", 7
    outcome = run(root, "--metadata", root / "meta.csv", *options)
    return root, mice, outcome


def test_a_bad_file_is_listed_and_every_frame_of_the_rest_gets_a_true_cluster(lab):
    root, mice, (status, errors) = lab
    assert status == 1
    assert re.search(r"1 of 3 failed:\n.*bad.csv: it has no header", errors)
    for name, (_, states) in mice.items():
        rows, found = table(root / "out" / f"{name}_m.csv"), clusters(root / "out" / f"{name}_m.csv")
        assert [int(row["frame"]) for row in rows] == list(range(len(states)))
        assert np.flatnonzero(found < 0).tolist() == (list(range(100, 140)) if name == "a" else [])
        assert all(
            row["confidence"] == "" if row["cluster"] == "-1" else 0 < float(row["confidence"]) <= 1
            for row in rows
        )
        np.testing.assert_array_equal(
            np.isnan(np.load(root / "out" / f"{name}_m.embeddings.npy")).any(1), found < 0
        )
        assert adjusted_mutual_info_score(states, found) > 0.5


def test_the_summary_and_the_report_keep_text_as_text(lab):
    out = lab[0] / "out"
    rows, found = (
        [row for row in table(out / "summary.csv") if row["animal"] == "b_m"],
        clusters(out / "b_m.csv"),
    )
    assert {row["group"] for row in rows} == {f"'{GROUP}"}
    np.testing.assert_allclose(
        [float(row["usage"]) for row in rows], np.bincount(found, minlength=7) / 3000, atol=1e-6
    )
    page = (out / "report.html").read_text()
    assert "=&lt;script&gt;" in page
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert (page.count("<svg"), page.count("<img")) == (7, 2 + 5)
    assert "bad.csv" in page
    assert {row["label"] for row in table(out / "tables/labels.csv")} == {"rest", f"'{GROUP}"}


def test_the_tables_agree_with_the_frames_and_the_truth(lab):
    out, states = lab[0] / "out", lab[1]["b"][1]
    found = clusters(out / "b_m.csv")
    bouts = [row for row in table(out / "tables/bouts.csv") if row["recording"] == "b_m"]
    lengths = [int(row["stop_frame"]) - int(row["start_frame"]) + 1 for row in bouts]
    np.testing.assert_array_equal(np.repeat([int(row["cluster"]) for row in bouts], lengths), found)
    (agreement,) = table(out / "tables/agreement.csv")
    assert float(agreement["ami"]) == pytest.approx(adjusted_mutual_info_score(states > 0, found))
    unknown = [float(row["mean"]) for row in table(out / "tables/groups.csv") if row["cluster"] == "unknown"]
    assert unknown == pytest.approx([0, 40 / 1200])

    described = table(out / "tables/clusters.csv")
    rest, running = (described[np.bincount(found[states == i]).argmax()] for i in (0, 3))
    assert float(rest["speed"]) < 0.2 < 1 < float(running["speed"])
    assert float(rest["length"]) < float(running["length"])
    fit = json.loads((out / "settings.json").read_text())["fit"]
    assert (fit["seed"], fit["settings"]["steps"], fit["settings"]["cluster.clusters"]) == (0, 400, 7)


@pytest.mark.parametrize(("fps", "flagged"), [(5, True), (50, False), (500, True)])
def test_a_wrong_frame_rate_is_flagged(lab, tmp_path, monkeypatch, caplog, fps, flagged):
    monkeypatch.setattr("ganjax.gmvae.pose.report.render", lambda *_: "")
    ganjax.gmvae.cluster_files([lab[0] / "b/m.npz"], tmp_path, fps=fps, model=lab[0] / "out")
    assert ("check --fps" in table(tmp_path / "tables/recordings.csv")[0]["warning"]) == flagged
    assert ("unlike the training data" in caplog.text) == flagged


def test_clips_show_the_right_frames_with_the_points_on_the_animal(lab, tmp_path, monkeypatch):
    """The video is dark but for a square on the nose, whose grey gives the frame's number."""
    pytest.importorskip("av")
    monkeypatch.setattr("ganjax.gmvae.pose.report.render", lambda *_: "")
    monkeypatch.setattr("ganjax.gmvae.pose.description.EXAMPLES", 1)
    monkeypatch.setattr("ganjax.gmvae.pose.clips.SHORTEST", 0.1)
    tracks = simulate(6, 20, seed=7)[0]
    tracks.confidence[:] = 1
    save(tmp_path / "in/m.npz", tracks, lambda xy: xy / 4)
    save(tmp_path / "in/other.npz", tracks)
    frames = np.zeros((120, 200, 200, 3), np.uint8)
    for number, (x, y) in enumerate((tracks.xy[:, 0, 0] / 4).astype(int)):
        frames[number, y - 4 : y + 5, x - 4 : x + 5] = 2 * number + 10
    for name in ("m", "other"):
        video.write(tmp_path / f"in/{name}.mp4", frames, video.Timeline.steady(120), video.Encoding(crf=1))

    options = "--fps", 20, "--model", lab[0] / "out", "--out", tmp_path / "out"
    status, errors = run(tmp_path / "in", "--videos", tmp_path / "in", *options)
    assert status == 1
    assert re.search("other.mp4: .* lie outside its 200x200 pixels", errors)
    bouts = [row for row in table(tmp_path / "out/tables/bouts.csv") if row["recording"] == "m"]
    assert len(list((tmp_path / "out/clips").glob("*.mp4"))) == len({row["cluster"] for row in bouts})
    with video.open(tmp_path / f"out/clips/cluster_{bouts[1]['cluster']}.mp4") as clip:
        picture = list(clip.frames())[6][26:-2, 2:-2].astype(int)
    yellow = picture[..., 0] - picture[..., 2] > 120
    lit = (picture[..., 2] > 8) & (np.ptp(picture, axis=-1) < 6)
    grey = np.median(picture[lit])
    middle = np.median(np.argwhere(lit), 0).astype(int)
    assert yellow[middle[0] - 12 : middle[0] + 12, middle[1] - 12 : middle[1] + 12].sum() > 20
    assert clusters(tmp_path / "out/m.csv")[round((grey - 10) / 2)] == int(bouts[1]["cluster"])

    assert run(tmp_path / "in", *options)[0] == 0
    assert not list((tmp_path / "out/clips").glob("*.mp4"))


def test_a_model_gives_a_turned_shifted_and_zoomed_recording_the_same_clusters(lab, tmp_path):
    root, mice, _ = lab
    save(tmp_path / "in" / "new.npz", mice["b"][0], lambda xy: xy @ [[1.2, 1.6], [-1.6, 1.2]] + 500)
    assert run(tmp_path / "in", "--fps", 50, "--model", root / "out", "--out", tmp_path / "out")[0] == 0
    np.testing.assert_array_equal(clusters(tmp_path / "out" / "new.csv"), clusters(root / "out" / "b_m.csv"))
    scores = ganjax.evaluate(ganjax.load(tmp_path / "out"), tmp_path / "in", fps=50)
    assert 4 < scores["clusters_used"] <= 7


def test_a_model_of_one_animal_labels_the_one_chosen_from_a_pair(lab, tmp_path):
    root, mice, _ = lab
    pair = np.concatenate([simulate(60, 50)[0].xy, mice["b"][0].xy], 1)
    values = np.concatenate([pair, mice["b"][0].confidence.repeat(2, 1)[..., None]], -1)
    np.savez(tmp_path / "pair.npz", tracks=values, parts=mice["b"][0].parts, animals=["other", "b"])
    model = ganjax.load(root / "out")
    outcome = ganjax.gmvae.cluster_files(
        [tmp_path / "pair.npz"], tmp_path / "out", fps=50, model=model, animals=["b"]
    )
    whole = outcome.results["pair"]
    np.testing.assert_array_equal(whole.clusters, clusters(root / "out" / "b_m.csv"))
    np.testing.assert_allclose(label(model, whole.cleaned, piece=600).confidence, whole.confidence, atol=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a --out new", "give the frame rate"),
        ("a --out new --fps nan", "fps must be from"),
        ("bad.csv --out . --fps 30", "holds the tracks"),
        ("a --out a --fps 30", "holds the tracks"),
        ("a --out bad.csv --fps 30", "is a file"),
        ("missing.csv --out new --fps 30", "missing.csv: no such file"),
        ("a --out new --fps 30 --clusters 0", "clusters must be above zero"),
        ("a --out new --fps 30 --clusters 2 3 --seeds 1", "give --seeds 2 or more"),
        ("a --out new --fps 30 --labels meta.csv", "meta.csv: it has no header row with a column `frame`"),
        ("a --out new --fps 30 --model bicubic", "kind gmvae, not esrgan"),
        ("a --out new --fps 30 --model out --clusters 3", "leave out --clusters"),
        ("a --out new --fps 40 --window 30", "1160 frames, but a window of 30 s needs 1200"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(lab, monkeypatch, words, message):
    monkeypatch.chdir(lab[0])
    status, errors = run(*words.split())
    assert status == 2
    assert message in errors
    assert not (lab[0] / "new").exists()


def test_the_demo_has_its_own_labelled_data():
    recipe = ganjax.recipe("gmvae-demo")
    data = recipe.task.open(recipe.data, None)
    assert len(np.unique(data.held_out.labels[data.held_out.middles])) == 7
    assert len(data.train) > 10_000


def test_a_fit_resumes_is_not_repeated_and_never_lies_beside_anothers_labels(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ganjax.gmvae.pose.report.render", lambda *_: "")  # it takes seconds
    for seed, name in enumerate("ab"):
        save(tmp_path / f"{name}.npz", simulate(12, 30, seed=seed, animals=2)[0])

    def fit(name, **options):
        small = {"architecture": "dense", "width": 2, "latent": 2, "clusters": 2, "steps": 4, "batch_size": 4}
        return ganjax.gmvae.cluster_files([f"{name}.npz"], "out", fps=30, **small | options)

    train, stages = StageRun.train, []

    def stop_after_the_first_stage(self, writers):
        stages.append(self.stage.name)
        model = train(self, writers)
        if len(stages) == 1:
            raise KeyboardInterrupt
        return model

    monkeypatch.setattr(StageRun, "train", stop_after_the_first_stage)
    with pytest.raises(KeyboardInterrupt):
        fit("a")
    with caplog.at_level("INFO", "ganjax"):
        first = fit("a")
    assert "resuming after step" in caplog.text
    assert [path.name for path in Path("out").iterdir() if path.is_dir()] == ["tables"]

    stages[:] = ["begun"]
    again = fit("a")
    assert (stages, again.up_to_date) == (["begun"], {Path("a.npz")})
    np.testing.assert_array_equal(again.results["a"].codes, first.results["a"].codes)

    with pytest.raises(ganjax.UserError, match="--overwrite to replace these results of other inputs"):
        fit("b")
    caplog.clear()
    with caplog.at_level("INFO", "ganjax"):
        chosen = fit("b", overwrite=True, clusters=(1, 2), seeds=2)
    assert sorted(chosen.files) == sorted(Path("out").rglob("[!.]*.*"))
    assert caplog.text.count("pretrain: resuming") == 2  # once trained, it serves both numbers of clusters
    fits = table(Path("out/tables/fits.csv"))
    assert [(row["clusters"], row["seed"]) for row in fits] == [*itertools.product("12", "01")]
    assert [int(row["clusters"]) for row in fits if row["chosen"] == "1"] == [chosen.model.clusters]
    assert all(0 <= float(row["stability"]) <= 1 for row in table(Path("out/tables/clusters.csv")))
