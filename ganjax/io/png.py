"""Writing PNG files of any depth with a colour profile, which no one library does."""

import zlib
from pathlib import Path

import imagecodecs
import numpy as np

_END_OF_HEADER = 33  # the signature and the IHDR chunk


def write(path: Path, pixels: np.ndarray, profile: bytes | None) -> None:
    """Writes 8-bit or 16-bit (height, width, 1 to 4) pixels."""
    # Run-length coding after the Paeth filter is as small as zlib's default on photos, and far faster.
    settings = {"level": 1, "strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.PAETH}
    encoded = memoryview(imagecodecs.png_encode(np.ascontiguousarray(pixels), **settings))
    with path.open("wb") as file:
        file.write(encoded[:_END_OF_HEADER])
        if profile:
            chunk = b"iCCP" + b"ICC profile\0\0" + zlib.compress(profile)
            file.write((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4))
        file.write(encoded[_END_OF_HEADER:])
