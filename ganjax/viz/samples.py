"""Generated uint8 pictures as files: a grid, a file each, an array, or an animated grid."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from ganjax.io import files, images
from ganjax.io.images import Picture
from ganjax.types import require
from ganjax.viz import grids

_MARK = ".samples"
"""Tells a folder of earlier samples from a data set whose files are numbered too."""


def check_destination(out: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuses a place that `write` cannot use, or where it would overwrite what it did not write."""
    if not _is_folder(out):
        images.check_format(out, Picture(np.zeros((1, 1, 3), np.uint8)))
        return files.check_outputs([out], inputs)
    require(not out.is_file(), f"{out} is a file, not a folder")
    numbered = list(out.glob(f"{'[0-9]' * 6}.*"))
    require(
        not numbered or (out / _MARK).exists(), f"{out} holds other numbered files; choose another folder"
    )
    files.check_outputs([out / _MARK, *numbered], inputs)


def write(out: Path, pictures: np.ndarray) -> None:
    """A folder gets a numbered file each, an .npy file the array, and any other file a grid."""
    if _is_folder(out):
        each = [Picture(x, has_alpha=x.shape[-1] in (2, 4)) for x in pictures]
        suffix = ".png" if each[0].is_photo else ".tif"
        files.write(out / _MARK, b"")
        with ThreadPoolExecutor() as pool:
            list(pool.map(images.write, (out / f"{i:06}{suffix}" for i in range(len(each))), each))
    elif out.suffix.lower() == ".npy":
        with files.atomic(out) as temporary, temporary.open("wb") as file:
            np.save(file, pictures)
    else:
        images.write(out, Picture(grids.sheet(pictures)))


def write_animation(out: Path, frames: np.ndarray) -> None:
    """(frames, count, height, width, channels) as a GIF of grids that loops, at 20 frames a second."""
    first, *rest = (Image.fromarray(grids.sheet(pictures)) for pictures in frames)
    with files.atomic(out) as temporary:
        first.save(temporary, "GIF", save_all=True, append_images=rest, duration=50, loop=0)


def _is_folder(out: Path) -> bool:
    return out.is_dir() or not out.suffix
