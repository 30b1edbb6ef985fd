"""Times whole `ganjax upscale` commands, with a cold and a warm cache, beside a spandrel script."""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Literal

import inputs
import numpy as np
import tyro
from timing import GANJAX, run

Case = Literal["small", "folder", "huge"]


def write_photos(folder: Path, case: Case) -> None:
    """One photo of 200x150, a hundred with sides from 100 to 400, or one of 6000x4000."""
    rng = np.random.default_rng(0)
    sizes = {"small": [(150, 200)], "folder": rng.integers(100, 401, (100, 2)), "huge": [(4000, 6000)]}[case]
    photos = itertools.cycle(inputs.PHOTOS)
    inputs.write_pictures(folder, (inputs.tiled(next(photos), h, w)[:h, :w] for h, w in sizes))


def main(cases: tuple[Case, ...] = ("small", "folder"), model: str = "compact-x4") -> None:
    """Prints wall time and peak host memory.

    Args:
        cases: A small photo, a folder of 100, or one of 24 megapixels (ganjax alone, once).
        model: Any MODEL that can be exported to spandrel.
    """
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        exported = root / "model.safetensors"
        run(*GANJAX, "weights", "convert", model, "--layout", "basicsr", "--out", exported)
        for case in cases:
            write_photos(root / case, case)
            command = (*GANJAX, "upscale", root / case, "--out", root / "out", "--model", model)
            for cache in ("cold",) if case == "huge" else ("cold", "warm"):
                shutil.rmtree(root / "out", ignore_errors=True)  # or nothing would be left to do
                print(run(*command, JAX_COMPILATION_CACHE_DIR=str(root / f"{case}-cache")), case, cache)
            if case != "huge":
                script = Path(__file__).with_name("spandrel_script.py")
                print(run(sys.executable, script, exported, root / case, root / "out"), case, "spandrel")


if __name__ == "__main__":
    tyro.cli(main)
