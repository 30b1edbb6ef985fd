"""Trains RRDB-23 briefly, then reports its score, its bfloat16 error and how far tiling moves its output.

Run it with and without GANJAX_KERNELS=0 to compare the fused kernels with XLA.
"""

import json
from pathlib import Path

import numpy as np
import tyro

import ganjax
from ganjax.data import pictures
from ganjax.nn import compute
from ganjax.training import Adam, Cosine


def main(workdir: Path, data: str, test: str, steps: int = 3000) -> None:
    """Prints one JSON object.

    Args:
        workdir: The run folder.
        data: Training photos.
        test: Photos to score on, such as Set5.
        steps: L1 steps of 16 crops.
    """
    optimizer = Adam(6e-4, Cosine(warmup=100), b2=0.99, clip=0.1)
    settings = {"psnr.optimizer": optimizer, "psnr.steps": steps, "gan.steps": 0, "skip_small": True}
    model = ganjax.fit(ganjax.recipe("esrgan", data=data, **settings), workdir)
    photo = pictures.photo("astronaut.png")[:256, 128:384]
    fast = model(photo[None])
    with compute.using(compute.Compute.choose("float32")):
        exact = model(photo[None])
        tiled = ganjax.esrgan.upscale(model, photo / np.float32(255), tile=160)
    report = {
        "kernels": compute.current().kernels,
        "psnr": ganjax.evaluate(model, test)["psnr"],
        "relative_error": float(np.linalg.norm(fast - exact) / np.linalg.norm(exact)),
        "largest_tiling_error_of_255": float(255 * abs(tiled - exact[0]).max()),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    tyro.cli(main)
