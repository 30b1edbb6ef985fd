"""One short run on the digits without the 4, and all that users do with its model."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

import ganjax
from ganjax import bigan, cli
from ganjax.bigan import tiles
from ganjax.data import datasets
from ganjax.data.selection import Selection

DIGITS = datasets.open("digits")["train"]
PIXELS, LABELS = DIGITS.stored, DIGITS.labels


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    recipe = ganjax.recipe(
        "bigan-demo",
        steps=300,
        batch_size=32,
        classes=tuple("012356789"),
        conditional=True,
        gamma=0.0,
        contrast=0.0,
        reconstruction=50.0,
        learning_rate=5e-3,
        hidden=32,
        features=32,
    )
    ganjax.fit(recipe, folder := tmp_path_factory.mktemp("bigan"))
    return folder


@pytest.fixture(scope="module")
def model(run):
    return ganjax.load(run)


def command(capsys, *words):
    return cli.main(list(map(str, words))), *capsys.readouterr()


def test_it_learns_to_reconstruct_and_to_notice_the_missing_digit(run, capsys):
    status, out, _ = command(capsys, "evaluate", run, "--data", "digits")
    scores = json.loads(out)
    assert status == 0
    assert scores["reconstruction_ratio"] < 0.55
    assert scores["nearest_neighbour_accuracy"] > 0.93
    assert (scores["anomalous"], scores["count"]) == (["4"], 181 + 162)
    assert scores["split"] == "validation and unused"
    assert scores["auroc"] > 0.9
    assert scores["false_alarms"] < 0.05 < 0.5 < scores["detected"]
    assert sorted(path.name[:5] for path in (run / "gan" / "pictures").iterdir()) == ["pairs", "sampl"]


def test_codes_decode_to_the_reconstructions(model, run):
    encoding, want = bigan.encode(model, PIXELS[:9]), bigan.reconstruct(model, PIXELS[:9])
    np.testing.assert_allclose(bigan.decode(run, encoding.codes, encoding.labels), want, atol=1)
    for codes, labels, message in [
        (encoding.codes[:, :3], encoding.labels, r"\(count, 16\), not \(9, 3\)"),
        (encoding.codes, None, "conditional"),
        (encoding.codes, encoding.labels + 99, "class number"),
    ]:
        with pytest.raises(ganjax.UserError, match=message):
            bigan.decode(model, codes, labels)


def test_a_pairs_score_is_the_sum_of_the_discriminators_logits(model):
    normal = PIXELS[LABELS != 4][:200]
    codes, _, labels = bigan.encode(model, normal)
    own = bigan.discriminate(model, normal)
    np.testing.assert_array_equal(own, bigan.discriminate(model, normal, codes, labels))
    x = model.space.scale(normal[:2])
    heads, _ = model.discriminator.apply(
        model.on_device["discriminator"], x, codes[:2], model.space.given(labels[:2])
    )
    np.testing.assert_allclose(own[:2], heads.sum(1), atol=1e-4)


def test_figures_match_those_computed_from_the_public_functions(model, tmp_path):
    np.savez(
        data := tmp_path / "d.npz",
        x_train=PIXELS[:900],
        y_train=LABELS[:900],
        x_test=PIXELS[900:],
        y_test=LABELS[900:],
    )
    scores, features = ganjax.evaluate(model, data), bigan.encode(model, PIXELS).features
    oracle = KNeighborsClassifier(1).fit(features[:900], LABELS[:900]).score(features[900:], LABELS[900:])
    assert scores["nearest_neighbour_accuracy"] == pytest.approx(oracle, abs=0.002)
    normal = PIXELS[900:][LABELS[900:] != 4]
    errors = (np.stack(bigan.reconstruct(model, normal)) / 255 - normal / 255).reshape(len(normal), -1)
    assert scores["reconstruction_error"] == pytest.approx(np.linalg.norm(errors, axis=1).mean(), rel=0.01)


def test_samples_are_of_the_class_asked_for_and_depend_only_on_the_seed(model):
    judge = KNeighborsClassifier(3).fit(PIXELS.reshape(-1, 64), LABELS)
    pictures = ganjax.sample(model, 180, seed=1)
    assert judge.score(pictures.reshape(-1, 64), np.resize([0, 1, 2, 3, 5, 6, 7, 8, 9], 180)) > 0.7
    assert np.mean(judge.predict(ganjax.sample(model, 50, label=6).reshape(-1, 64)) == 6) > 0.7
    np.testing.assert_array_equal(ganjax.sample(model, 3, seed=1), pictures[:3])
    np.testing.assert_array_equal(bigan.walk(model, 3, frames=4, seed=1)[0], pictures[:3])
    with pytest.raises(ganjax.UserError, match="no class 4"):
        ganjax.sample(model, label="4")


def test_sample_writes_a_grid_files_an_array_and_a_walk(run, tmp_path, capsys):
    for out, *more in (["grid.png"], ["each"], ["all.npy"], ["walk.gif", "--frames", 5]):
        assert command(capsys, "sample", run, "--count", 4, "--out", tmp_path / out, *more)[0] == 0
    each = [np.asarray(Image.open(path)) for path in sorted((tmp_path / "each").glob("*.png"))]
    np.testing.assert_array_equal(each, np.load(tmp_path / "all.npy")[..., 0])
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "grid.png"))[2:10, 2:10, 0], each[0])
    assert Image.open(tmp_path / "walk.gif").n_frames == 5


@pytest.mark.parametrize("score", ["novelty", "region", "egbad"])
def test_a_score_does_not_depend_on_the_rest_of_its_batch(model, score):
    model = bigan.calibrate(model, "digits", score=score)
    (alone,), crowd = bigan.examine(model, PIXELS[7:8]), bigan.examine(model, PIXELS[:600])
    assert alone.score == pytest.approx(crowd[7].score, rel=1e-5)
    np.testing.assert_allclose(alone.map, crowd[7].map, rtol=1e-4)
    spotted = PIXELS[7].copy()
    spotted[2:6, :2] = 255
    assert bigan.examine(model, [spotted])[0].score > alone.score


def test_the_false_alarm_rate_holds_on_the_held_out_pictures_and_surgery_drops_it(model):
    held_out = model.selection.open("digits", "validation")
    pictures = [held_out.whole(i) for i in range(len(held_out))]
    for rate in (None, 0.2):
        flagged = np.mean(
            [finding.anomalous for finding in bigan.examine(model, pictures, false_alarms=rate)]
        )
        assert flagged == pytest.approx(rate or 0.05, abs=0.012)
    with pytest.raises(ganjax.UserError, match="no threshold"):
        bigan.examine(model.average([model]), pictures)


def test_anomalies_and_encode_go_on_past_a_bad_file_and_agree_with_the_library(run, model, tmp_path, capsys):
    (folder := tmp_path / "in" / "sub").mkdir(parents=True)
    Image.fromarray(PIXELS[4, ..., 0]).save(folder.parent / "=four.png")
    Image.fromarray(PIXELS[0].repeat(3, -1)).save(folder / "zero.bmp")
    Image.fromarray(PIXELS[0, ..., 0].astype(np.uint16) * 257).save(folder / "zero.png")
    (folder / "broken.png").write_text("no")
    wanted, out = bigan.examine(model, PIXELS[[4, 0, 0]]), folder.parent / "results"
    for _ in range(2):  # the second must not take the first's maps for inputs
        status, _, errors = command(capsys, "anomalies", run, folder.parent, "--out", out)
        assert (status, "broken.png" in errors) == (1, True)
        rows = list(csv.DictReader((out / "scores.csv").open()))
        assert [row["name"] for row in rows] == ["'=four.png", "sub/zero.bmp", "sub/zero.png"]
    assert [float(row["score"]) for row in rows] == pytest.approx([x.score for x in wanted], abs=1e-5)
    assert [row["anomalous"] for row in rows] == [str(x.anomalous) for x in wanted]
    assert len(list((out / "maps").rglob("*.png"))) == 3
    assert command(capsys, "anomalies", run, out / "maps", "--out", out)[0] == 2

    np.save(stack := tmp_path / "stack.npy", PIXELS[:2, ..., 0])
    assert command(capsys, "encode", run, stack, folder, "--out", tmp_path / "codes.npz")[0] == 1
    saved = np.load(tmp_path / "codes.npz")
    assert saved["names"].tolist() == ["stack.npy[0]", "stack.npy[1]", "in/sub/zero.bmp", "in/sub/zero.png"]
    assert saved["classes"].tolist() == ["0", "1", "0", "0"]
    np.testing.assert_allclose(saved["codes"], bigan.encode(model, PIXELS[[0, 1, 0, 0]]).codes, atol=1e-5)
    assert saved["features"].shape == (4, 32)


def test_awkward_pictures_get_a_score_or_a_reason(model, data, tmp_path):
    report = bigan.examine_files(model, data / "awkward" / "images", tmp_path)
    broken = ("empty.png", "huge_header.png", "text.png", "truncated.jpg", "two_channel_float.tif")
    assert [
        name in message for name, message in zip(broken, sorted(report.failed.values()), strict=True)
    ] == [True] * 5
    assert len(list(tmp_path.glob("maps/*.png"))) == len(report.written) == 24


def test_a_model_of_patches_maps_a_whole_photo_and_peaks_on_the_flaw(model, tmp_path):
    patches = model.replace(selection=Selection(crop=(8, 8)), detector=bigan.Detector("region", region=1.0))
    np.save(tmp_path / "normal.npy", np.zeros((20, 29, 37), np.uint8))
    patches = bigan.calibrate(patches, tmp_path / "normal.npy")
    page = np.zeros((29, 37), np.uint8)
    page[26:, 35] = 255
    (finding,) = bigan.examine(patches, [page])
    assert finding.anomalous
    assert finding.map.shape == page.shape
    assert page.flat[finding.map.argmax()] == 255
    assert bigan.encode(patches, [page]).codes.shape == (1, 16)
    with pytest.raises(ganjax.UserError, match="smaller than the model's patches"):
        bigan.examine(patches, [page[:5]])


@pytest.mark.parametrize("shape", [(4, 6, 1), (5, 6, 2), (13, 31, 3), (16, 18, 1)])
def test_patches_cover_every_pixel_and_blend_back(shape, monkeypatch):
    monkeypatch.setattr(tiles, "BAND_VALUES", 200)
    picture = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    np.testing.assert_allclose(tiles.blend(lambda x: 2 * x, picture, 4, 6), 2 * picture, rtol=1e-6)
    np.testing.assert_array_equal(np.unique(tiles.cut(picture, 4, 6)), picture.ravel())


def test_measurements_get_a_range_for_each_channel_and_keep_their_precision(model):
    fields = np.array([[1e5, 3.0], [1e5 + 1, 3.0], [1e5 + 4, 3.0]], np.float32).reshape(3, 1, 1, 2)
    np.testing.assert_array_equal(
        model.space.spanning(fields).scale(fields)[:, 0, 0], [[-1, -1], [-0.5, -1], [1, -1]]
    )


def test_mistakes_give_one_message(run, tmp_path, capsys):
    np.savez(stack := tmp_path / "stack.npz", PIXELS[:2])
    for words, cause in [
        (("encode", "bicubic", stack, "--out", tmp_path / "c.npz"), "kind bigan, not esrgan"),
        (("encode", run, stack, "--out", stack), "would overwrite"),
        (("anomalies", run, tmp_path / "absent", "--out", tmp_path), "no such file"),
        (("anomalies", run, stack, "--out", tmp_path, "--false-alarms", 1e-4), "at least 9999 held-out"),
        (("evaluate", run, "--data", "digits", "--anomalous", "cat"), "no class cat"),
        (("evaluate", run, "--data", "digits", "--count", 9), "need a backbone"),
        (("sample", run, "--out", tmp_path / "x.png", "--count", 10**9), "at once"),
    ]:
        status, _, errors = command(capsys, *words)
        assert (status, cause in errors) == (2, True), errors
