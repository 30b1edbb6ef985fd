"""Shrinks a photo, upscales it again, and shows the results beside bicubic and the original."""

from pathlib import Path

import tyro

import ganjax
from ganjax.data import pictures
from ganjax.io import images
from ganjax.nn.resize import shrink
from ganjax.viz.grids import captioned, grid


def main(model: str, /, out: Path, alphas: tuple[float, ...] = (0, 1), side: int = 288) -> None:
    """Writes one picture, of a CC0 photo by Lav Varshney that no recipe trains on.

    Args:
        model: A model with both generators.
        out: The picture to write.
        alphas: From 0 for the PSNR generator to 1 for the GAN one.
        side: Of the part that is shown.
    """
    upscaler = ganjax.load(model)
    original = pictures.photo("camera.png")[48 : 48 + side, 120 : 120 + side]
    small = shrink(original, upscaler.scale)
    panels = {
        "before (bicubic)": ganjax.esrgan.upscale(ganjax.load("bicubic", scale=upscaler.scale), small),
        **{
            f"after, alpha {alpha:g}": ganjax.esrgan.upscale(upscaler, small, alpha=alpha) for alpha in alphas
        },
        "original": original,
    }
    images.write(out, images.Picture(grid([[captioned(pixels, text) for text, pixels in panels.items()]])))
    print(out)


if __name__ == "__main__":
    tyro.cli(main)
