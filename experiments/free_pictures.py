"""Training pictures that anyone may use: six CC0 or public-domain photos, varied, and synthetic collages.

Six photos alone are soon learnt by heart. The collages are "dead leaves": shapes with power-law sizes that
hide each other, which gives the edges and scale statistics of natural scenes without end.
"""

import functools
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from ganjax.data import pictures

SIDE = 256


@functools.cache
def _photos() -> list[Image.Image]:
    """Each photo, as often as its detail deserves. The JPEG ones are shrunk to hide their blocks."""
    shares = {"astronaut.png": 3, "chelsea.png": 2, "coffee.png": 3, "rocket.jpg": 1, "retina.jpg": 1}
    sizes = {"rocket.jpg": 0.75, "retina.jpg": 0.4, "hubble_deep_field.jpg": 0.5}
    found = []
    for name in sorted(pictures.PHOTOS):
        photo = Image.fromarray(pictures.photo(name))
        found += [ImageOps.scale(photo, sizes.get(name, 1), Image.Resampling.LANCZOS)] * shares.get(name, 1)
    return found


def varied_photo(rng: np.random.Generator, side: int = SIDE) -> Image.Image:
    """Part of a photo, at a random size and angle, perhaps with other colours and another gamma."""
    photo = _photos()[rng.integers(len(_photos()))]
    photo = ImageOps.scale(photo, rng.choice([1, rng.uniform(0.45, 1)]), Image.Resampling.LANCZOS)
    pixels = np.pad(np.asarray(photo), ((side, side), (side, side), (0, 0)), "reflect")
    y, x = (rng.integers(side // 4, length - 1.75 * side + 1) for length in pixels.shape[:2])
    part = Image.fromarray(pixels[y : y + side * 3 // 2, x : x + side * 3 // 2])
    part = part.rotate(rng.choice([0, rng.uniform(0, 90)]), Image.Resampling.BICUBIC)
    pixels = np.asarray(ImageOps.crop(part, side // 4)) / 255
    if rng.random() < 0.6:
        pixels = pixels[..., rng.permutation(3)] ** np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.1, 3))
    return Image.fromarray(np.uint8(np.rint(255 * pixels)))


def collage(rng: np.random.Generator) -> Image.Image:
    """Dead leaves, flat or cut from photos, drawn at twice the size and then shrunk and softened."""
    side = 2 * SIDE
    textures = [varied_photo(rng, SIDE).resize((side, side), Image.Resampling.BICUBIC) for _ in range(3)]
    palette = np.concatenate([np.asarray(t).reshape(-1, 3)[::61] for t in textures[: rng.integers(1, 4)]])
    canvas, smallest, textured = textures[0].copy(), np.exp(rng.uniform(1.2, 3.2)), rng.uniform(0.1, 0.9)
    for _ in range(int(rng.uniform(0.05, 0.3) * (side / smallest) ** 2)):
        radius = min(smallest * (1 - rng.random()) ** -0.5, side / 3)
        corners = rng.choice([3, 4, 4, 6, 48, 48, 48])
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.random()
        wobble = 1 + sum(
            rng.normal(0, 0.15 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in (1, 2, 3, 5)
        )
        outline = wobble * (np.cos(angles) + 1j * np.sin(angles) * np.exp(-rng.exponential(0.8)))
        turn = np.exp(1j * rng.choice([0, rng.uniform(0, np.pi)], p=[0.1, 0.9]))
        reach = int(2 * radius) + 1
        points = 1.4 * radius * outline * turn + reach * (1 + 1j)
        mask = Image.new("L", (2 * reach, 2 * reach))
        ImageDraw.Draw(mask).polygon(list(zip(points.real, points.imag, strict=True)), 255)
        x, y = (rng.integers(side, size=2) - reach).tolist()
        fill = Image.new("RGB", mask.size, tuple(palette[rng.integers(len(palette))].tolist()))
        if rng.random() < textured and 2 * reach < side:
            left, top = rng.integers(side - 2 * reach, size=2).tolist()
            texture = textures[rng.integers(3)].crop((left, top, left + 2 * reach, top + 2 * reach))
            fill = Image.blend(fill, texture, rng.uniform(0.3, 1))
        canvas.paste(fill, (x, y), mask)
    canvas = canvas.filter(
        ImageFilter.GaussianBlur(rng.uniform(0, 1.2) if rng.random() < 0.5 else rng.uniform(0.5, 2.5))
    )
    return canvas.resize((SIDE, SIDE), Image.Resampling.LANCZOS)


def _picture(seed: int, collages: float) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.asarray(collage(rng) if rng.random() < collages else varied_photo(rng))


def write(path: Path, count: int, collages: float) -> Path:
    """Writes a stack of pictures, of which about the given fraction are collages, unless it exists."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            np.save(path, np.stack(list(pool.map(_picture, range(count), [collages] * count, chunksize=8))))
    return path
