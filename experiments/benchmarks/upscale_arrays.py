"""Times upscaling on a CPU from bytes to bytes, beside other runtimes with the same weights.

    python experiments/benchmarks/upscale_arrays.py [MODEL@WIDTHxHEIGHT ...] [--contenders NAME ...]

The MODEL "rrdb" is RRDB-23 with random weights.
"""

import os
import tempfile
from pathlib import Path

import inputs
import race
import runtimes
from timing import measure

import ganjax
from ganjax.nn import compute

OURS = ("ganjax", "ganjax-float32", "ganjax-int8")


def contend(work: str, contender: str) -> dict[str, float]:
    name, size = work.rsplit("@", 1)
    width, height = map(int, size.split("x"))
    model = inputs.random_upscaler(ganjax.esrgan.RRDB()) if name == "rrdb" else ganjax.load(name)
    pixels = inputs.tiled("coffee.png", height, width)[:height, :width].copy()
    if contender in OURS:
        precision = contender.partition("-")[2] or "auto"
        model = ganjax.esrgan.calibrate(model, [pixels]) if precision == "int8" else model
        with compute.at(precision):
            return measure(lambda: ganjax.esrgan.upscale(model, pixels), id, on_gpu=False, repeats=5)
    with tempfile.TemporaryDirectory() as folder:
        upscale = runtimes.load(contender, inputs.export(model, Path(folder)), pixels)
    return measure(lambda: upscale(pixels), id, on_gpu=False, repeats=5)


if __name__ == "__main__":
    os.environ["JAX_PLATFORMS"] = "cpu"
    race.main(__doc__, contend, ("compact-x4@512x512", "rrdb@128x128"), contenders=(*runtimes.NAMES, *OURS))
