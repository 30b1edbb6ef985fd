"""Images of any size as tiles of the backbone's size, side by side."""

import dataclasses
from typing import Self

import numpy as np

from ganjax.backbones.dinov2 import GRID, SIZE
from ganjax.data import pictures
from ganjax.data.images import Images
from ganjax.io.threads import THREADS, prefetch
from ganjax.nn.resize import bicubic
from ganjax.types import Batch, require


def layout(pixels: np.ndarray, tile: int) -> tuple[int, int]:
    """The rows and columns of tiles that come nearest to `tile` pixels a side.

    >>> layout(np.zeros((100, 1024, 1)), 336)
    (1, 3)
    """
    rows, columns = (max(round(side / tile), 1) for side in pixels.shape[:2])
    return rows, columns


def cut(pixels: np.ndarray, tile: int) -> np.ndarray:
    """The image's tiles, row by row, each resampled to 224x224."""
    rows, columns = layout(pixels, tile)
    grid = bicubic(pixels, rows * SIZE, columns * SIZE).reshape(rows, SIZE, columns, SIZE, -1)
    return grid.swapaxes(1, 2).reshape(rows * columns, SIZE, SIZE, -1)


def join(values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """A value for each patch of each tile, as one plane."""
    return values.reshape(rows, columns, GRID, GRID).swapaxes(1, 2).reshape(rows * GRID, columns * GRID)


@dataclasses.dataclass(frozen=True, eq=False)
class Tiles:
    """A source whose examples are the tiles of a set of images."""

    images: Images
    tiles: list[np.ndarray]

    @classmethod
    def of(cls, images: Images, tile: int) -> Self:
        """The tiles are cut once and mapped from a temporary file, so they need not fit in memory."""

        def read(index: int) -> pictures.Item:
            pixels, name = images.whole(index), images.name(index)
            require(np.isfinite(pixels).all(), f"{name} has values that are not finite")
            return pictures.Item(name, cut(pixels, tile))

        stacks = pictures.spill(prefetch(read, range(len(images)), THREADS, THREADS))
        return cls(images, [each for stack in stacks for each in stack.pixels])

    @property
    def precise(self) -> bool:
        return self.images.precise

    def __len__(self) -> int:
        return len(self.tiles)

    def read(self, indices: np.ndarray, seeds: np.ndarray) -> Batch:
        return {"image": np.stack([self.tiles[i] for i in indices])}
