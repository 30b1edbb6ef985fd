"""Scores upscalers on photos that Pillow has shrunk and saved in five ways."""

from pathlib import Path

import damage
import numpy as np
import tyro
from PIL import Image

import ganjax
from ganjax.esrgan import evaluation
from ganjax.esrgan.pairs import Pair
from ganjax.metrics import quality
from ganjax.nn import compute

JUDGED = ("JPEG 75", "Noisy")
"""The sets that get perceptual scores too."""


def versions(photo: Image.Image, scale: int, rng: np.random.Generator) -> dict[str, Image.Image]:
    low = photo.resize((photo.width // scale, photo.height // scale), Image.Resampling.BICUBIC)
    noisy = damage.noisy(low, rng.normal(0, 6, (low.height, low.width, 3)))
    coded = {f"JPEG {quality}": damage.coded(low, "jpeg", quality=quality) for quality in (90, 75, 50)}
    return {"Clean": low, **coded, "Noisy": damage.coded(noisy, "jpeg", quality=85)}


def main(
    models: list[str],
    /,
    photos: Path,
    scale: int = 4,
    metrics: tuple[quality.Name, ...] = (),
    precision: compute.InferencePrecision = "auto",
) -> None:
    """Prints a Markdown row for each model.

    Args:
        models: MODELs of that scale. `NAME@0` is one at an alpha of 0.
        photos: A folder of PNG files whose sides are multiples of the scale.
        scale: How many times they are shrunk.
        metrics: More scores beside PSNR, for two of the sets.
        precision: The networks' arithmetic. Only the shipped models are calibrated for int8.
    """
    rng, sets = np.random.default_rng(0), {}
    for path in sorted(photos.glob("*.png")):
        photo = Image.open(path).convert("RGB")
        for name, low in versions(photo, scale, rng).items():
            sets.setdefault(name, []).append(Pair(path.name, np.asarray(photo), np.asarray(low)))
    columns = [(name, "psnr") for name in sets] + [(name, metric) for metric in metrics for name in JUDGED]
    print("| Model |", " | ".join(f"{name}: {metric}" for name, metric in columns), "|")
    for spec in models:
        name, _, alpha = spec.partition("@")
        model = ganjax.load(name, scale=scale)
        model = model.blend(float(alpha)) if alpha else model
        with compute.at(precision):
            scores = {k: evaluation.score(model, x, metrics if k in JUDGED else ()) for k, x in sets.items()}
        cells = (f"{scores[name][metric]:.4f}" for name, metric in columns)
        print(f"| {spec} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
