"""Each notebook, from its own `pip install` on, with a few steps of training."""

import json

from tests.support import logged
from tests.user.support import ROOT, Environment

# Of github.com/googlecolab/backend-info's list for April 2026, what ganjax or the kernel uses.
COLAB = (
    "etils==1.14.0 flax==0.11.2 fsspec==2025.3.0 gcsfs==2025.3.0 h5py==3.16.0 ipykernel==6.17.1 "
    "ipython==7.34.0 jax==0.7.2 jaxlib==0.7.2 jupyter_client==7.4.9 matplotlib==3.10.0 nbclient==0.10.4 "
    "numpy==2.0.2 optax==0.2.8 orbax-checkpoint==0.11.33 pandas==2.2.2 pillow==11.3.0 pip==24.1.2 "
    "protobuf==5.29.6 scikit-image==0.25.2 scikit-learn==1.6.1 scipy==1.16.3 setuptools==75.2.0"
)


def execute(clean, name, steps, source=ROOT, status=0):
    """What Jupyter printed. As on Colab, the kernel has imported NumPy before the first cell."""
    notebook = json.loads((ROOT / "colab" / f"{name}.ipynb").read_text())
    tagged = {tag: cell for cell in notebook["cells"] for tag in cell["metadata"].get("tags", ())}
    set_up = "".join(tagged["set-up"]["source"]).replace('SOURCE = ""', f"SOURCE = {str(source)!r}")
    tagged["set-up"]["source"] = f"import matplotlib.pyplot, numpy, pandas\n{set_up}"
    tagged["parameters"]["source"].append(f"\nSTEPS = {steps}")
    (path := clean.folder / f"{name}.ipynb").write_text(json.dumps(notebook))
    printed = clean.run("jupyter", "execute", "--inplace", path, status=status)
    outputs = [out for cell in json.loads(path.read_text())["cells"] for out in cell.get("outputs", ())]
    assert status or any(kind.startswith("image/") for out in outputs for kind in out.get("data", ())), name
    return printed


def test_on_colabs_packages_every_notebook_runs_shows_pictures_and_resumes(tmp_path):
    clean = Environment(tmp_path, "3.12")
    clean.run("pip", "install", *COLAB.split())
    assert "restarts to load the new numpy" in execute(clean, "fields", 10, status=1)  # and pandas
    for path in sorted(ROOT.glob("colab/*.ipynb")):
        execute(clean, path.stem, 10)

    before = logged(tmp_path / "runs" / "distaug")
    execute(clean, "distaug", 15, source="")
    after = logged(tmp_path / "runs" / "distaug")
    assert after[: len(before)] == before
    assert after[-1]["step"] == 15
