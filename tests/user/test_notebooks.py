"""Each notebook, from its own `pip install` on, with a few steps of training."""

import json

from tests.support import logged
from tests.user.support import ROOT, Environment


def execute(clean, name, steps):
    notebook = json.loads((ROOT / "colab" / f"{name}.ipynb").read_text())
    (parameters,) = (cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", ()))
    parameters["source"].append(f"\nSOURCE, STEPS = {ROOT.as_uri()!r}, {steps}")
    (path := clean.folder / f"{name}.ipynb").write_text(json.dumps(notebook))
    clean.run("jupyter", "execute", "--inplace", path)
    outputs = [out for cell in json.loads(path.read_text())["cells"] for out in cell.get("outputs", ())]
    assert any(kind.startswith("image/") for out in outputs for kind in out.get("data", ())), name


def test_every_notebook_runs_shows_pictures_and_resumes(tmp_path):
    clean = Environment(tmp_path, "3.12")
    clean.run("pip", "install", "nbclient", "ipykernel")
    for path in sorted(ROOT.glob("colab/*.ipynb")):
        execute(clean, path.stem, 10)

    before = logged(tmp_path / "runs" / "distaug")
    execute(clean, "distaug", 15)
    after = logged(tmp_path / "runs" / "distaug")
    assert after[: len(before)] == before
    assert after[-1]["step"] == 15
