"""Stored pixels as values from 0 to 1 and back, for NumPy and JAX arrays alike."""

from typing import Any

import numpy as np


def to_unit(pixels: Any) -> Any:
    """float32: unsigned integers over their maximum, and anything else as it is."""
    values = pixels.astype(np.float32)
    return values / np.float32(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else values


def to_bytes(values: Any) -> Any:
    """Values from 0 to 1 as uint8."""
    return (255 * values.clip(0, 1)).round().astype(np.uint8)
