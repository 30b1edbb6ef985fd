"""Times whole `ganjax upscale` commands, with a cold and a warm cache, beside a spandrel script."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from PIL import Image

from ganjax.data import pictures

Case = Literal["small", "folder", "huge"]
GANJAX = (sys.executable, "-m", "ganjax")


def timed(label: str, *command: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    outcome = (
        f"{time.perf_counter() - start:8.1f} s {usage.ru_maxrss / 1e6:6.2f} GB" if status == 0 else "failed"
    )
    print(f"{label:24}{outcome}", flush=True)


def write_photos(folder: Path, case: Case) -> None:
    """One photo of 200x150, a hundred with sides from 100 to 400, or one of 6000x4000."""
    rng = np.random.default_rng(0)
    sizes = {"small": [(150, 200)], "folder": rng.integers(100, 401, (100, 2)), "huge": [(4000, 6000)]}[case]
    photos = [pictures.photo(name) for name in ("coffee.png", "astronaut.png", "chelsea.png", "rocket.jpg")]
    folder.mkdir()
    for i, (height, width) in enumerate(sizes):
        pixels = np.pad(photos[i % 4], ((0, height), (0, width), (0, 0)), "reflect")[:height, :width]
        Image.fromarray(pixels).save(folder / f"{i:03}.jpg", quality=92)


def main(cases: tuple[Case, ...] = ("small", "folder"), model: str = "compact-x4") -> None:
    """Prints wall time and peak host memory.

    Args:
        cases: A small photo, a folder of 100, or one of 24 megapixels (ganjax alone, once).
        model: Any MODEL that can be exported to spandrel.
    """
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        exported = root / "model.safetensors"
        subprocess.run(
            [*GANJAX, "weights", "convert", model, "--layout", "basicsr", "--out", exported], check=True
        )
        for case in cases:
            write_photos(root / case, case)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(root / f"{case}-cache")
            for cache in ("cold",) if case == "huge" else ("cold", "warm"):
                timed(
                    f"{case}, ganjax {cache}",
                    *GANJAX,
                    "upscale",
                    root / case,
                    "--out",
                    root / "out",
                    "--model",
                    model,
                )
            if case != "huge":
                script = Path(__file__).with_name("spandrel_script.py")
                timed(f"{case}, spandrel", sys.executable, script, exported, root / case, root / "out")


if __name__ == "__main__":
    tyro.cli(main)
