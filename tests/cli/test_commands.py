import json
import subprocess
import sys

import numpy as np
import pytest

import ganjax
from ganjax import config
from ganjax.cli import main
from ganjax.io import images
from tests.support import assert_same_bits, photo


@pytest.fixture(autouse=True)
def cat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images.write("in/cat.png", images.Picture(photo()))


@pytest.fixture
def recipe_from(monkeypatch):
    def parse(*args):
        seen = []
        monkeypatch.setattr(ganjax, "fit", lambda recipe, workdir: seen.append(recipe))
        assert main(["train", *args, "--workdir", "run"]) == 0
        return seen[0]

    return parse


def test_help_does_not_import_jax():
    code = "import sys; from ganjax.cli import main; main(['--help']); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


def test_upscale_works_out_of_the_box(capsys):
    assert main(["upscale", "in/cat.png", "--out", "big.png", "--alpha", "0.3"]) == 0
    assert capsys.readouterr().out == "big.png\n"
    want = ganjax.esrgan.upscale(ganjax.load("compact-x4"), photo(), alpha=0.3)
    np.testing.assert_array_equal(images.read("big.png").pixels, want)


def test_the_scale_picks_the_shipped_model(capsys):
    assert main(["upscale", "in/cat.png", "--out", "big.png", "--scale", "2"]) == 0
    np.testing.assert_array_equal(images.read("big.png").pixels, ganjax.esrgan.upscale("compact-x2", photo()))
    assert main(["upscale", "in/cat.png", "--out", "big.png", "--scale", "3"]) == 2
    assert "--outscale 3" in capsys.readouterr().err


def test_a_bad_file_in_a_folder_gives_status_1(tmp_path, capsys):
    (tmp_path / "in/bad.jpg").touch()
    assert main(["upscale", "in", "--out", "out", "--model", "bicubic", "--scale", "2"]) == 1
    assert "bad.jpg: the file is empty" in capsys.readouterr().err
    assert images.read("out/cat.png").pixels.shape == (80, 96, 3)


def test_evaluate_prints_one_json_object(capsys):
    assert main(["evaluate", "bicubic", "--data", "in", "--scale", "2"]) == 0
    assert json.loads(capsys.readouterr().out) == ganjax.evaluate(ganjax.load("bicubic", scale=2), "in")


def test_weights_commands(capsys):
    for line in (
        "convert compact-x4 --alpha 0 --layout basicsr --out a.safetensors",
        "convert compact-x4 --out b.safetensors",
        "interpolate a.safetensors b.safetensors --alpha 0.25 --out c.safetensors",
        "average a.safetensors b.safetensors --out d.safetensors",
        "show c.safetensors d.safetensors",
    ):
        assert main(["weights", *line.split()]) == 0
    assert_same_bits(ganjax.load("c.safetensors").params, ganjax.load("compact-x4").blend(0.25).params)
    assert_same_bits(ganjax.load("d.safetensors").params, ganjax.load("compact-x4").blend(0.5).params)
    assert "generator/body/kernel" in capsys.readouterr().out
    assert main(["weights", "convert", "b.safetensors", "--out", "b.safetensors"]) == 2


def test_doctor_names_the_devices_and_the_path(capsys):
    assert main(["doctor"]) == 0
    assert {"4", "cpu", "XLA"} <= set(capsys.readouterr().out.split())


def test_settings_are_parsed_by_their_types(recipe_from):
    line = "esrgan --data 2024 --steps=50 --scale 2 --skip-small --use-bias false --levels 0 1 0 0 -2.5"
    want = {
        "data": "2024",
        "steps": 50,
        "scale": 2,
        "skip_small": True,
        "use_bias": False,
        "levels": (0, 1, 0, 0, -2.5),
    }
    assert recipe_from(*line.split()) == ganjax.recipe("esrgan", **want)


@pytest.mark.parametrize("name", ["real-esrgan", "distaug-152m", "bigan-anomaly", "gmvae", "facevid"])
def test_every_printed_setting_can_be_typed_back(name, recipe_from, capsys):
    assert main(["recipes", name]) == 0
    assert config.flat(recipe_from(name, *capsys.readouterr().out.split())) == config.flat(
        ganjax.recipe(name)
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dance", "no command dance"),
        ("train esrgun --workdir r", "no recipe esrgun"),
        ("train esrgan --workdir r --steps many", "--steps takes int | None, not 'many'"),
        ("train esrgan --workdir r --stepz 3", "did you mean steps"),
        ("train esrgan-demo --workdir r --data nowhere", "nowhere: no such file"),
        ("train esrgan-demo --workdir in/cat.png", "cannot use in/cat.png"),
        ("evaluate missing.pth --data in", "missing.pth: no such file"),
        ("evaluate in --data in", "not a run folder"),
        ("upscale in/cat.png --out x.png --model in/cat.png", "cannot be read as weights"),
        ("upscale in/cat.png --out x.png --model compact-x4 --scale 2", "is a x4 model, not x2"),
        ("upscale in/cat.png --out x.png --model bicubic --alpha 0.5", "alpha needs"),
        ("upscale in/cat.png --out x.png --alpha 7", "from 0 to 1"),
        ("upscale in/cat.png --out x.gif", "must end in"),
        ("upscale in/dog.png --out x.png", "in/dog.png"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(line, message, capsys):
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err
