"""Every `ganjax` command and Python example in the manual, in order, with small networks and a few steps."""

import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import ganjax
from ganjax import catalog, cli
from ganjax.data import datasets, faces
from ganjax.distaug import Transformer
from ganjax.esrgan import RRDB, Compact, VGGDiscriminator
from ganjax.gmvae.pose.simulation import simulate
from ganjax.io import images, video
from tests.support import photo, winds
from tests.test_docs import PAGES

_SMALL_GAN = {"discriminator": VGGDiscriminator(2, 2), "crop": 32, "perceptual.network": "none"}
SMALL = {
    "esrgan": {"psnr.generator": RRDB(width=4, growth=2, depth=1), **_SMALL_GAN},
    "esrgan-compact": {"psnr.generator": Compact(width=4, depth=1), **_SMALL_GAN},
    "esrgan-finetune": _SMALL_GAN,
    "distaug-15m": {"transformer": Transformer(4, 1, cycle=("local",)), "samples": 1},
    "bigan-anomaly": {"memory": 64},
    "bigan-modern": {"generator.width": 2, "encoder.width": 2, "discriminator.width": 2},
}


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def belongings(tmp_path_factory):
    """The files that the examples take a user to have."""
    torch, home = pytest.importorskip("torch"), tmp_path_factory.mktemp("home")
    rng = np.random.default_rng(0)
    for name in ("photo.jpg", "cat.png", "me.jpg"):
        images.write(home / name, images.Picture(photo(40, 48)))
    for i in range(6):
        for folder in ("album", "photos", "Set5/HR", "parts/good", "parts/today"):
            images.write(home / folder / f"{i}.png", images.Picture(np.roll(photo(64, 64), 9 * i, 1)))
    winds(3, 32).to_netcdf(home / "fine.nc")
    winds(1, 8).to_netcdf(home / "coarse.nc")
    for name in ("clip.mov", "talk.mp4", "clips/a.mp4", "clips/b.mp4"):
        video.write(home / name, (np.roll(photo(32, 32), i, 1) for i in range(4)), video.Timeline.steady(4))

    ganjax.esrgan.save_for_pytorch(ganjax.load("compact-x4"), home / "exported.safetensors", "basicsr")
    torch.save(
        pytest.importorskip("safetensors.torch").load_file(home / "exported.safetensors"),
        home / "4x-anything.pth",
    )

    (home / "cifar10").mkdir()
    for stem in (*(f"data_batch_{i}" for i in "12345"), "test_batch"):
        rng.integers(10, size=(6, 3073), dtype=np.uint8).tofile(home / "cifar10" / f"{stem}.bin")
    np.save(home / "imagenet32-train.npy", rng.integers(256, size=(30, 3072), dtype=np.uint8))
    digits = datasets.open("digits")["train"]
    np.savez(home / "mnist.npz", image=digits.stored.repeat(2, 1).repeat(2, 2), label=digits.labels)

    for seed, name in enumerate(("mouse.csv", "tracks/m1.csv", "tracks/m2.csv", "new_tracks/m3.csv")):
        tracks = simulate(20, seed=seed)[0]
        header = ",".join(f"{part}_{axis}" for part in tracks.parts for axis in "xy")
        (home / name).parent.mkdir(exist_ok=True)
        np.savetxt(
            home / name, tracks.xy.reshape(len(tracks.xy), -1), "%.2f", ",", header=header, comments=""
        )
    (home / "animals.csv").write_text("file,fps,group\nm1,30,control\nm2,30,treated\n")
    return home


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem != "results" and blocks(page)], ids=lambda p: p.name
)
def test_examples_run(page, belongings, tmp_path, monkeypatch):
    def recipe(name, **settings):
        return catalog.recipe(name, **SMALL.get(name, {}) | {"batch_size": 4} | settings)

    def fit(recipe, workdir):
        return catalog.fit(dataclasses.replace(recipe, steps=min(recipe.steps or 10, 10)), workdir)

    monkeypatch.chdir(shutil.copytree(belongings, tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(ganjax, "recipe", recipe)
    monkeypatch.setattr(ganjax, "fit", fit)
    monkeypatch.setattr("ganjax.gmvae.pose.fitting.FEWEST_STEPS", 10)
    monkeypatch.setattr(faces, "detect", lambda _: [faces.Face(np.full(2, 16.0), 20, None)])  # it downloads
    for language, text in blocks(page):
        if language == "python":
            exec(text, {"__name__": "__main__"})
            continue
        for words in (shlex.split(line, comments=True) for line in text.splitlines() if line):
            if words[0] == "ganjax":
                assert cli.main(words[1:]) == 0, words
            elif words[0] == "make":
                assert f"\n{words[1]}:" in (Path(__file__).parents[2] / "Makefile").read_text()
            else:
                assert words[0] in (
                    "pip",
                    "python",
                )  # installing is tested apart; experiments take hours
