"""What users do with stored runs: repeat them, compare them, and use their checkpoints."""

import dataclasses
import inspect
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import ganjax
from ganjax import catalog, config, weights
from ganjax.cli import main
from ganjax.losses import adversarial, pixel
from ganjax.training import Adam, OneCycle, Splits, Term
from ganjax.training.run_folder import Record
from tests.support import Line, assert_same_bits, logged, photo, regression
from tests.systems import RUNS, stored_run, tiny


def recorded(recipe, folder):
    Record.of(recipe, Splits(range(100), "")).write(folder)
    return folder / "config.json"


@pytest.mark.parametrize("system", catalog.SYSTEMS)
def test_a_version_1_runs_checkpoint_is_its_model_and_its_config_its_recipe(system):
    recipe, model = ganjax.recipe(RUNS / system / "config.json"), ganjax.load(RUNS / system)
    assert config.differences(tiny(system, **config.former_defaults(tiny(system))), recipe) == []
    (checkpoint,) = (RUNS / system / recipe.stages[-1].name / "checkpoints").iterdir()
    kept = ganjax.load(checkpoint)
    assert_same_bits(kept.arrays, model.arrays | ({"extras": {}} if system == "bigan" else {}))
    assert config.flat(kept) == config.flat(model)


@pytest.mark.parametrize(
    "name", ["real-esrgan", "esrgan-finetune", "distaug-152m", "bigan", "gmvae", "facevid"]
)
def test_a_config_gives_back_its_recipe(name, tmp_path):
    recipe = ganjax.recipe(name, seed=5, freeze=("a", "b"), optimizer__schedule=OneCycle(0.2))
    assert ganjax.recipe(recorded(recipe, tmp_path)) == recipe


def test_a_config_keeps_chosen_groups_and_terms_and_refuses_code(tmp_path):
    settings = {
        "generator": "compact",
        "generator.width": 8,
        "psnr.loss": {"error": Term(2.0, pixel.l2, ("target", "output"))},
        "gan.loss.dists": 0.5,
        "adversarial_loss": adversarial.logistic,
        "gan.optimizers.discriminator": Adam(3e-4),
    }
    recipe = ganjax.recipe("esrgan", **settings)
    assert ganjax.recipe(recorded(recipe, tmp_path)) == recipe
    with pytest.raises(ganjax.UserError, match=r"config.json: these settings are code.*\n  psnr.loss.pixel"):
        ganjax.recipe(recorded(ganjax.recipe("esrgan", loss__pixel=lambda a, b: a - b), tmp_path))


def test_a_config_with_sorted_keys_is_the_same_run(tmp_path):
    recipe = ganjax.recipe("esrgan", generator="compact", loss__perceptual=0.5)
    path = recorded(recipe, tmp_path)
    path.write_text(
        json.dumps(json.loads(path.read_text()), sort_keys=True).replace('crop": 128', 'crop": 128.0')
    )
    lengths = Record.continued(tmp_path, recipe, Splits(range(100), "")).lengths
    assert list(lengths.items()) == [("psnr", 1_000_000), ("gan", 400_000)]
    again = ganjax.recipe(path.rename(tmp_path / "config.JSON"))
    assert (again, type(again.task.crop)) == (recipe, int)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": [1]}, "wrong type"),
        ({"task.crop": 32.5}, "task.crop has a value of the wrong type, 32.5"),
        ({"psnr.ema": "0.9"}, "psnr.ema has a value of the wrong type, '0.9'"),
        ({"sede": 1}, "no setting sede"),
        ({"task": "os.system"}, "task is os.system"),
    ],
)
def test_a_config_that_was_edited_badly_is_refused(change, message, tmp_path):
    record = json.loads((path := recorded(tiny("esrgan"), tmp_path)).read_text())
    path.write_text(json.dumps(record | {"settings": record["settings"] | change}))
    with pytest.raises(ganjax.UserError, match=message):
        ganjax.recipe(path)


def test_the_command_repeats_a_run_from_its_own_copy_of_the_starting_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(catalog, "_relatives", lambda name: {"line": regression()})
    monkeypatch.setattr(ganjax, "fit", lambda *args: catalog.fit(*args, classes=[weights.Model]))
    monkeypatch.setattr("ganjax.training.digests.of_settings", lambda recipe: {})  # as if it were built in
    start = weights.Model(params={"line": {"kernel": np.ones((2, 1), "f"), "bias": np.ones(1, "f")}})
    start.save(tmp_path / "start.safetensors")
    ganjax.fit(regression(init=str(tmp_path / "start.safetensors"), seed=3, steps=10), tmp_path / "a")
    (tmp_path / "start.safetensors").unlink()
    for folder in "ba":
        assert (
            main(["train", "--config", f"{tmp_path}/a/config.json", "--workdir", f"{tmp_path}/{folder}"]) == 0
        )
    assert_same_bits(*(ganjax.load(tmp_path / run, classes=[weights.Model]).params for run in "ab"))


def test_a_kept_checkpoint_is_the_model_of_its_step_and_the_comparison_shows_the_best(tmp_path):
    ganjax.fit(regression("-distance", Line(target=0.8), keep_every=10, steps=30), tmp_path)
    distances = {row["step"]: row["distance"] for row in logged(tmp_path) if "distance" in row}
    assert len(set(distances.values())) == 3
    for step, distance in distances.items():
        model = ganjax.load(tmp_path / "only" / "checkpoints" / str(step), classes=[weights.Model])
        assert Line().score(model, 0.8)["distance"] == distance
    best = min(distances, key=distances.get)
    assert ganjax.compare_runs([tmp_path]).scores == {"only/step": [best], "only/distance": [distances[best]]}


def test_a_damaged_checkpoint_is_no_model(tmp_path):
    checkpoint = stored_run("esrgan", tmp_path) / "gan" / "checkpoints" / "1"
    shutil.rmtree(checkpoint / "default" / "ocdbt.process_0")
    with pytest.raises(
        ganjax.UserError, match="checkpoints/1 cannot be read: a file of its arrays is missing"
    ):
        ganjax.load(checkpoint)


def test_compare_shows_what_differs_between_runs_of_either_version(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    old, new = stored_run("esrgan", tmp_path), shutil.copytree(RUNS / "esrgan", tmp_path / "$new$")
    record = json.loads((old / "config.json").read_text())
    today = Record.of(
        tiny("esrgan", seed=1, gan__loss__pixel=0.5), Splits(range(9), record["data_fingerprint"])
    )
    dataclasses.replace(today, horizons=record["horizons"]).write(new)
    assert main(["compare", "esrgan", "$new$"]) == 0
    rows = {
        name: values for name, *values in map(str.split, filter(None, capsys.readouterr().out.split("\n")))
    }
    assert [name for name in rows if "/" not in name] == ["esrgan", "gan.loss.pixel", "seed"]
    assert rows["gan.loss.pixel"] == ["1.0", "0.5"]
    assert float(rows["gan/psnr"][0]) == pytest.approx(logged(old)[-1]["psnr"], abs=1e-3)
    assert Image.open("compare.png").width == 960
    assert main(["compare", "esrgan", "absent"]) == 2
    assert "absent is not a run folder" in capsys.readouterr().err


def test_library_calls_take_a_models_name(tmp_path):
    run, model = RUNS / "esrgan", ganjax.load(RUNS / "esrgan")
    np.testing.assert_array_equal(
        ganjax.esrgan.upscale(str(run), photo()), ganjax.esrgan.upscale(model, photo())
    )
    assert_same_bits(model.interpolate(run / "psnr", 1.0).params, model.blend(0).params)
    Image.fromarray(photo()).save(tmp_path / "cat.png")
    ganjax.esrgan.upscale_files(run, tmp_path / "cat.png", tmp_path / "large.png")
    assert Image.open(tmp_path / "large.png").size == (96, 80)
    assert ganjax.sample(RUNS / "bigan", 2).shape == (2, 8, 8, 1)
    with pytest.raises(ganjax.UserError, match="of the kind bigan, not esrgan"):
        ganjax.bigan.encode("compact-x4", [photo()])


@pytest.mark.parametrize("system", catalog.SYSTEMS)
def test_every_function_of_a_system_looks_its_model_up_by_name(system, tmp_path):
    package = getattr(ganjax, system)
    for function in filter(inspect.isfunction, (getattr(package, name) for name in package.__all__)):
        first, *others = inspect.signature(function).parameters.values()
        needed = [
            photo() if p.name == "image" else tmp_path / "x.safetensors"
            for p in others
            if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        if first.name == "model":
            with pytest.raises(ganjax.UserError, match="absent-model: no such file"):
                function("absent-model", *needed)
