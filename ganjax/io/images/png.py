"""PNG of any depth with its tags, which no one library reads or writes."""

import contextlib
import dataclasses
import email.utils
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ganjax.io.images import exif, pillow
from ganjax.io.images.metadata import SRGB
from ganjax.io.images.picture import Picture, squeezed

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END_OF_HEADER = 33  # the signature and the IHDR chunk
_UNIT = 100_000  # of gamma and chromaticities


def read(path: Path) -> Picture:
    with pillow.still(path) as image:
        with path.open("rb") as file:
            header = dict(_leading_chunks(file))
        if header[b"IHDR"][8] == 16:  # Pillow would keep only 8 bits of colour
            import imagecodecs

            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = pillow.decode(image)
        picture, info = pillow.describe(image, pixels), image.info
    found = exif.colour(1 / info["gamma"] if info.get("gamma") else None, info.get("chromaticity", ()))
    if len(header.get(b"cICP", b"")) == 4:
        found["code_points"] = tuple(header[b"cICP"][:2])
    elif "srgb" in info:
        found["code_points"] = SRGB
    found |= {"artist": info.get("Author"), "copyright": info.get("Copyright")}
    if "Creation Time" in info and not picture.metadata.date:
        found |= _creation_time(info["Creation Time"])
    if stated := {name: value for name, value in found.items() if value}:
        return dataclasses.replace(picture, metadata=dataclasses.replace(picture.metadata, **stated))
    return picture


def _leading_chunks(file: Any) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the first bytes of each chunk before the pixels."""
    position = len(SIGNATURE)
    while file.seek(position) and (start := file.read(24))[4:8] not in (b"IDAT", b""):
        length = int.from_bytes(start[:4])
        yield start[4:8], start[8 : 8 + length]
        position += length + 12


def _creation_time(written: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):  # PNG recommends the form of dates in mail
        written = email.utils.parsedate_to_datetime(written).isoformat()
    return exif.date(written)


def write(path: Path, picture: Picture) -> None:
    """Writes 8-bit or 16-bit pixels of 1 to 4 channels."""
    import imagecodecs

    # Run-length coding after the Paeth filter is as small as zlib's default on photos, and far faster.
    pixels, png = np.ascontiguousarray(squeezed(picture.pixels)), imagecodecs.PNG
    encoded = memoryview(
        imagecodecs.png_encode(pixels, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.PAETH)
    )
    with path.open("wb") as file:
        file.write(encoded[:_END_OF_HEADER])
        for kind, content in _tags(picture):
            file.write(len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4))
        file.write(encoded[_END_OF_HEADER:])


def _tags(picture: Picture) -> Iterator[tuple[bytes, bytes]]:
    metadata = picture.metadata
    if picture.profile:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.profile)
    if metadata.code_points == SRGB and not picture.profile:
        yield b"sRGB", b"\0"
    elif metadata.code_points:
        yield b"cICP", bytes([*metadata.code_points, 0, 1])  # RGB, in the full range
    if metadata.gamma:
        yield b"gAMA", round(_UNIT / metadata.gamma).to_bytes(4)
    if metadata.chromaticities:
        yield b"cHRM", struct.pack(">8I", *(round(_UNIT * value) for value in metadata.chromaticities))
    if metadata.resolution:
        x, y, per_inch = metadata.resolution
        density = [round(value / 0.0254 if per_inch else 1000 * value / min(x, y)) for value in (x, y)]
        if 0 < min(density) <= max(density) < 2**31:
            yield b"pHYs", struct.pack(">2I?", *density, per_inch)
    for keyword, value in (b"Author", metadata.artist), (b"Copyright", metadata.copyright):
        if value and value.isprintable():
            yield b"iTXt", keyword + bytes(5) + value.encode()
    if block := exif.block(dataclasses.replace(metadata, resolution=None)):
        yield b"eXIf", block.removeprefix(b"Exif\0\0")
