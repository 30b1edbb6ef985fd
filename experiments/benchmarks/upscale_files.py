"""Times whole `ganjax upscale` commands beside a plain script on another runtime, with the same weights."""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Literal

import inputs
import numpy as np
import runtimes
import tyro
from timing import GANJAX, run

import ganjax

Case = Literal["small", "folder", "photo", "video", "huge"]


def write_inputs(folder: Path, case: Case) -> None:
    if case == "video":
        return inputs.write_video(folder / "clip.mp4", 300, 480, 640)
    sizes = {
        "small": [(150, 200)],
        "folder": np.random.default_rng(0).integers(100, 401, (100, 2)),
        "photo": [(1536, 2048)],
        "huge": [(4000, 6000)],
    }[case]
    photos = itertools.cycle(inputs.PHOTOS)
    inputs.write_pictures(folder, (inputs.tiled(next(photos), h, w)[:h, :w] for h, w in sizes))


def main(
    cases: tuple[Case, ...] = ("small", "folder", "photo", "video"),
    model: str = "compact-x4",
    runtime: str = "openvino",
) -> None:
    """Prints wall time and peak host memory. ganjax starts with an empty compilation cache ("cold").

    Args:
        cases: A photo of 200x150, 100 with sides from 100 to 400, one of 3 megapixels, 300 frames of 640x480,
            or a photo of 24 megapixels, which ganjax alone upscales.
        model: Any MODEL that can be exported to PyTorch and ONNX.
        runtime: The script's, as runtimes.py names them.
    """
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        inputs.export(ganjax.load(model), root)
        for case in cases:
            write_inputs(root / case, case)
            command = (*GANJAX, "upscale", root / case, "--out", root / "out", "--model", model)
            for cache in ("cold", "warm") if case in ("small", "photo") else ("cold",):
                print(run(*command, JAX_COMPILATION_CACHE_DIR=str(root / f"{case}-cache")), case, cache)
                shutil.rmtree(root / "out")  # or nothing would be left to do
            if case != "huge":
                script = (sys.executable, runtimes.__file__, runtime, root, root / case, root / "theirs")
                print(run(*script), case, runtime, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
