"""Pictures side by side."""

from collections.abc import Sequence

import numpy as np


def grid(rows: Sequence[Sequence[np.ndarray]], border: int = 4) -> np.ndarray:
    """Rows of uint8 (height, width, 1 or 3) pictures as one RGB picture, with white between them."""
    height, width = (max(cell.shape[axis] for row in rows for cell in row) + border for axis in (0, 1))
    sheet = np.full((len(rows) * height - border, max(map(len, rows)) * width - border, 3), 255, np.uint8)
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            sheet[i * height : i * height + cell.shape[0], j * width : j * width + cell.shape[1]] = cell
    return sheet


def colour_map(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """A plane of measurements as uint8 RGB, with holes in black."""
    from matplotlib import colormaps

    return colormaps["viridis"]((values - low) / (high - low or 1), bytes=True)[..., :3]


def captioned(picture: np.ndarray, text: str) -> np.ndarray:
    """A uint8 RGB picture with a line of text above it."""
    from PIL import Image, ImageDraw

    strip = Image.new("RGB", (picture.shape[1], 24), "white")
    ImageDraw.Draw(strip).text((2, 3), text, fill="black", font_size=15)
    return np.concatenate([np.asarray(strip), picture])
