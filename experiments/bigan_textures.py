"""`bigan-anomaly` on synthetic 512x384 textures, half of the test pictures with one thin scratch.

    python experiments/bigan_textures.py RUNS [--seed 1] [--picture docs/bigan_scratches.jpg]

Settings were chosen with `--seed 1`. The default seed draws other test pictures.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_edt, gaussian_filter

import ganjax
from ganjax.bigan.detection import heat_map
from ganjax.metrics.detection import ranking
from ganjax.viz import grids

HEIGHT, WIDTH = 384, 512


def noise(random: np.random.Generator, sigma: float | tuple[float, float]) -> np.ndarray:
    """Smooth noise with a deviation of 1."""
    x = gaussian_filter(random.normal(size=(HEIGHT, WIDTH)), sigma, mode="wrap")
    return (x - x.mean()) / x.std()


def weave(random: np.random.Generator) -> np.ndarray:
    """Crossing threads that wander and vary in thickness."""
    y, x = np.indices((HEIGHT, WIDTH)) + random.uniform(0, 100, (2, 1, 1))
    warp, weft = (np.sin(2 * np.pi * (a + 1.5 * noise(random, 25)) / 11) for a in (x, y))
    return 22 * warp * weft + 12 * (warp + weft) + 5 * noise(random, (6, 1.5))


def stone(random: np.random.Generator) -> np.ndarray:
    """Grain at three scales, with nothing that repeats."""
    return 10 * noise(random, 1.5) + 14 * noise(random, 4) + 12 * noise(random, 12)


def scratch(random: np.random.Generator) -> np.ndarray:
    """A slightly bent line, 1 to 2 pixels wide and 30 to 90 long, as coverage from 0 to 1."""
    angles = random.uniform(0, 2 * np.pi) + np.linspace(0, random.uniform(-0.5, 0.5), 20)
    path = np.cumsum(np.stack([np.cos(angles), np.sin(angles)], 1), 0) * random.uniform(30, 90) / 20
    path += random.uniform(2 - path.min(0), (WIDTH - 2, HEIGHT - 2) - path.max(0))
    canvas = Image.new("L", (4 * WIDTH, 4 * HEIGHT))
    ImageDraw.Draw(canvas).line((4 * path).ravel().tolist(), 255, int(random.integers(4, 9)), "curve")
    return np.asarray(canvas.reduce(4)) / 255


def photo(texture: str, seed: list[int], scratched: bool) -> tuple[np.ndarray, np.ndarray]:
    """A picture with uneven light and sensor noise, and where its scratch of 20 to 40 levels is."""
    random = np.random.default_rng(seed)
    x = 128 + {"weave": weave, "stone": stone}[texture](random)
    mark = scratch(random) * scratched
    x += mark * random.uniform(20, 40) * random.choice([-1, 1])
    x = x * (random.uniform(0.9, 1.1) + 0.04 * noise(random, 60)) + random.normal(0, 3, x.shape)
    return np.rint(x).clip(0, 255).astype(np.uint8), mark > 0.25


def linear_baseline(normal: list[np.ndarray], pictures: list[np.ndarray]) -> np.ndarray:
    """The worst region's error in predicting each pixel from its 24 neighbours by least squares."""

    def split(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float32), (5, 5))
        return np.delete(windows.reshape(*windows.shape[:2], 25), 12, -1), windows[..., 2, 2]

    around, centre = split(normal[0])
    weights = np.linalg.lstsq(around.reshape(-1, 24), centre.ravel())[0]
    errors = (np.square(around @ weights - centre) for around, centre in map(split, pictures))
    return np.array([gaussian_filter(error, 3, mode="constant").max() for error in errors])


def run(texture: str, args: argparse.Namespace) -> list[np.ndarray]:
    """Prints the figures, and returns the first scratched picture and its map."""
    normal = [photo(texture, [0, i], scratched=False)[0] for i in range(80)]
    args.runs.mkdir(parents=True, exist_ok=True)
    np.save(data := args.runs / f"{texture}.npy", np.stack(normal))
    start = time.process_time()
    model = ganjax.fit(ganjax.recipe("bigan-anomaly", data=data), args.runs / texture)
    print(f"{texture}: trained in {time.process_time() - start:.0f} s of CPU")

    truth = np.arange(args.count) % 2 == 1
    pictures, marks = zip(*(photo(texture, [args.seed, i], bad) for i, bad in enumerate(truth)), strict=True)
    findings = ganjax.bigan.examine(model, pictures)
    scores, flagged, maps = map(np.array, zip(*findings, strict=True))
    misses = [distance_transform_edt(~marks[i]).flat[maps[i].argmax()] for i in np.flatnonzero(truth)]
    print(
        f"{texture}: {ranking(scores, truth)}; peak within 2 pixels of the scratch in "
        f"{np.less_equal(misses, 2).sum()} of {truth.sum()}; flagged {flagged[truth].sum()} scratched and "
        f"{flagged[~truth].sum()} normal; linear baseline {ranking(linear_baseline(normal, pictures), truth)}"
    )
    return [pictures[1][..., None], heat_map(model, maps[1])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--textures", nargs="+", choices=("weave", "stone"), default=("weave", "stone"))
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    rows = [run(texture, arguments) for texture in arguments.textures]
    if arguments.picture:
        Image.fromarray(grids.grid(rows)).save(arguments.picture, quality=85)
