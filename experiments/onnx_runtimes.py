"""Writes upscalers as ONNX files, and compares them with ganjax in other environments' ONNX Runtime."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tyro

import ganjax
from ganjax.data import pictures

_RUN = """
import sys, numpy, onnxruntime
x, y = numpy.load(sys.argv[2]).values()
got = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"input": x})[0]
print(f"  ONNX Runtime {onnxruntime.__version__}: largest difference {abs(got - y).max():.1e}")
"""


def main(models: list[str], /, pythons: tuple[str, ...] = ()) -> None:
    """Prints each file's largest difference on an odd-sized photo.

    Args:
        models: RGB upscalers.
        pythons: Interpreters beside this one, such as one with onnxruntime==1.17.1 and numpy<2.
    """
    x = pictures.photo("chelsea.png")[None, 60:105, 120:171] / np.float32(255)
    for name in models:
        model = ganjax.load(name)
        print(f"{name}: {model.summary}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            file, pair = Path(folder, "x.onnx"), Path(folder, "pair.npz")
            ganjax.esrgan.save_onnx(model, file)
            np.savez(pair, *(np.transpose(picture, (0, 3, 1, 2)) for picture in (x, model(x))))
            for python in (sys.executable, *pythons):
                subprocess.run([python, "-c", _RUN, file, pair], check=True)


if __name__ == "__main__":
    tyro.cli(main)
