"""Judging upscalers: beside each other, and beside the model that a run started from."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import ganjax
from ganjax import cli
from ganjax.esrgan import Compact, VGGDiscriminator
from ganjax.io import images
from ganjax.metrics import quality
from ganjax.nn.resize import shrink
from ganjax.training import stages
from tests.support import logged, photo, random_model, wind


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Two sets and a x2 model. DISTS stands in as the mean error, since its weights need the network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(quality, "load", lambda _: lambda a, b: float(np.abs(a - b.astype(float)).mean()))
    for name, pixels in {"one/a": photo(), "one/=b": photo()[::-1], "two/c": photo()[:, ::-1]}.items():
        images.write(f"{name}.png", images.Picture(pixels))
    random_model(Compact(scale=2, width=4, depth=1)).save("start.safetensors")
    return tmp_path


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_lanczos_is_pillows():
    model, want = ganjax.load("lanczos", scale=3), Image.fromarray(photo()).resize((144, 120), Image.LANCZOS)
    np.testing.assert_array_equal(ganjax.esrgan.upscale(model, photo()), want)
    np.testing.assert_allclose(model(photo()[None])[0].clip(0, 1) * 255, want, atol=1.5)
    np.testing.assert_allclose(ganjax.esrgan.upscale(model, photo() * np.uint16(257)) / 257, want, atol=1.5)


def test_several_models_and_sets_give_tables_and_crops(home, capsys):
    line = "evaluate lanczos start.safetensors --data one two --metrics dists --degradation photo --out out"
    assert cli.main(line.split()) == 0
    printed = [json.loads(row) for row in capsys.readouterr().out.splitlines()]
    for row, written in zip(printed, table(home / "out/scores.csv"), strict=True):
        alone = ganjax.evaluate(
            ganjax.load(row["model"], scale=2), row["data"], metrics=["dists"], degradation="photo"
        )
        assert row == alone | {"model": written["model"], "data": written["data"]}
        assert float(written["dists"]) == row["dists"]
    assert printed[0]["psnr"] < ganjax.evaluate(ganjax.load("lanczos", scale=2), "one")["psnr"]

    rows = [row for row in table(home / "out/pictures.csv") if row["model"] == "lanczos"]
    assert [row["picture"] for row in rows] == ["'=b.png", "a.png", "c.png"]
    assert np.mean([float(row["psnr"]) for row in rows[:2]]) == pytest.approx(printed[0]["psnr"])
    np.testing.assert_array_equal(images.read("out/crops.png").pixels[-200::5, -240::5], photo()[:, ::-1])

    assert cli.main(line.split()) == 0
    (home / "out/scores.csv").write_text("mine")
    assert cli.main(line.split()) == 2
    assert (home / "out/scores.csv").read_text() == "mine"


def test_fields_are_compared_too_but_not_degraded(home):
    np.save("wind.npy", wind(0))
    ganjax.compare(["bicubic", "lanczos"], ["wind.npy"], out="out")
    assert [row["psnr"] for row in table(home / "out/pictures.csv")] == [
        row["psnr"] for row in table(home / "out/scores.csv")
    ]
    with pytest.raises(ganjax.UserError, match="do not go with paired data or fields"):
        ganjax.compare(["bicubic"], ["wind.npy"], degradation="photo")


def finetune(**settings):
    small = {"discriminator": VGGDiscriminator(1, 2), "crop": 16, "batch_size": 4, "loss.perceptual": 0.0}
    return ganjax.recipe("esrgan-finetune", init="start.safetensors", **small | settings)


def test_a_fine_tune_is_judged_on_degraded_pictures_beside_its_start(home):
    model = ganjax.fit(finetune(data="one", validation="two", steps=2, eval_every=1, best="-dists"), "run")
    scores = {row["step"]: row["dists"] for row in logged(home / "run") if "dists" in row}

    def dists(model):
        return ganjax.evaluate(model, "two", metrics=["dists"], degradation="photo")["dists"]

    assert (scores[0], min(scores[1], scores[2])) == (dists(ganjax.load("start.safetensors")), dists(model))
    sheet = images.read("run/gan/pictures/comparison_0000000.png").pixels
    _, start, first, truth = (sheet[24:, i * 52 : i * 52 + 48] for i in range(4))
    np.testing.assert_array_equal(start, first)
    np.testing.assert_array_equal(truth, photo()[:, ::-1])
    assert ganjax.evaluate(model, "one")["split"] == "train"
    with pytest.raises(ganjax.UserError, match="give --best=-dists"):
        stages.prepare(finetune(data="one", best="dists"))


def test_a_fine_tune_takes_pairs_as_they_are_unless_told_to_degrade(home):
    shutil.copytree("two", "pairs/HR")
    images.write("pairs/LR/c.png", images.Picture(low := shrink(photo(), 2)))
    recipe = finetune(data="pairs")
    (pair,) = recipe.task.for_stage(stages.prepare(recipe)[0], recipe.stages[0], None).shown
    np.testing.assert_array_equal(pair.at(2)[0], low)
    with pytest.raises(ganjax.UserError, match="do not go with paired data"):
        stages.prepare(finetune(data="pairs", degradation="photo"))
