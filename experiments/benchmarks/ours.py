"""ganjax through its public API: `model(batch)` for inference, and `fit` on real photos for training."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from inputs import random_upscaler
from timing import Work, measure, wait_for_turn

import ganjax
from ganjax.io import tensors

GPU = jax.default_backend() == "gpu"


def run(work: Work) -> dict[str, float]:
    result = (_inference if work.kind == "infer" else _training)(work)
    return result | ({"peak_gb": jax.devices()[0].memory_stats()["peak_bytes_in_use"] / 1e9} if GPU else {})


def _inference(work: Work) -> dict[str, float]:
    model = random_upscaler(ganjax.esrgan.RRDB() if work.network == "rrdb" else ganjax.esrgan.Compact())
    x = jax.device_put(np.random.default_rng(0).random((work.batch, work.height, work.width, 3), np.float32))
    return measure(lambda: model(x), jax.block_until_ready, GPU)


class _Stopwatch:
    """A writer that notes when each logging interval ends. It waits for its turn after the first."""

    def __init__(self, repeats: int) -> None:
        self.start, self.first, self.times, self.repeats = time.perf_counter(), None, [], repeats

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        if self.first is None:
            self.first = time.perf_counter() - self.start
            wait_for_turn()
        if any(name.endswith("/loss") for name in scalars):
            self.times.append(time.perf_counter())
        if len(self.times) > self.repeats:
            raise StopIteration

    def write_images(self, step: int, images: Mapping[str, np.ndarray]) -> None:
        pass

    def flush(self) -> None:
        pass


def _training(work: Work) -> dict[str, float]:
    interval = 50 if GPU else 1
    with tempfile.TemporaryDirectory() as folder:
        settings = {"data": "photos", "crop": 4 * work.height, "skip_small": True, "batch_size": work.batch}
        settings |= {"log_every": interval, "save_every_seconds": 1e9}
        if work.kind == "gan":
            settings |= {
                "psnr.steps": 0,
                "gan.generator": ganjax.esrgan.RRDB(),
                "weights": _random_vgg19(folder),
            }
        else:
            settings |= {"gan.steps": 0}
        recipe = ganjax.recipe("esrgan" if work.network == "rrdb" else "esrgan-compact", **settings)
        watch = _Stopwatch(work.repeats or (5 if GPU else 3))
        with contextlib.suppress(StopIteration):
            ganjax.fit(recipe, Path(folder, "run"), writers=[watch])
    return {"ms": 1e3 * statistics.median(np.diff(watch.times)) / interval, "first_call_s": watch.first}


def _random_vgg19(folder: str) -> Path:
    """Weights of the right shapes, which is all that timing needs."""
    rng, state, index, inputs = np.random.default_rng(0), {}, 0, 3
    for width, depth in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
        for _ in range(depth):
            kernel = rng.normal(0, (2 / 9 / inputs) ** 0.5, (width, inputs, 3, 3)).astype(np.float32)
            state |= {
                f"features.{index}.weight": kernel,
                f"features.{index}.bias": np.zeros(width, np.float32),
            }
            index, inputs = index + 2, width
        index += 1
    tensors.write(path := Path(folder, "vgg19.safetensors"), state)
    return path
