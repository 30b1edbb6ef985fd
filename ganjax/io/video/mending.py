"""What FFmpeg's writers of animations get wrong, put right in place. Pillow's would hold every frame."""

import mmap
import struct
import zlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from ganjax.io.video.base import Timeline


def clear_after(packet: Any) -> None:
    """Has a GIF's frame erased before the next. An opaque one would stay, and show through those after it."""
    data = memoryview(packet)
    flags = bytes(data[:64]).index(b"\x21\xf9\x04") + 3  # of the graphic control extension
    data[flags] = data[flags] & ~0b11100 | 0b01000


def hold_last_frame(path: Path, muxer: str, timeline: Timeline) -> None:
    """Gives the last frame of a PNG or WebP its own length, in place of a guess from the others."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        if muxer == "apng":
            for start in list(_chunks(data, b"fcTL", "big"))[-1:]:
                seconds = Fraction(timeline.last_length * timeline.tick).limit_denominator(1000)
                delay = seconds.as_integer_ratio() if seconds.numerator < 1 << 16 else (round(seconds), 1)
                struct.pack_into(">2H", data, start + 20, *delay)
                struct.pack_into(">I", data, start + 26, zlib.crc32(data[start - 4 : start + 26]))
        elif fields := [slice(start + 12, start + 15) for start in _chunks(data, b"ANMF", "little")]:
            # libwebp merges equal frames, so the last gets whatever time is left.
            total = round((timeline.starts[-1] + timeline.last_length) * timeline.tick * 1000)
            before = sum(int.from_bytes(data[field], "little") for field in fields[:-1])
            data[fields[-1]] = max(total - before, 1).to_bytes(3, "little")


def _chunks(data: mmap.mmap, name: bytes, order: Literal["big", "little"]) -> Iterator[int]:
    """Where the content of each chunk of this name starts, in a PNG (big-endian) or RIFF file."""
    at = 8 if order == "big" else 12
    while head := data[at : at + 8]:
        kind, size = (head[4:], head[:4]) if order == "big" else (head[:4], head[4:])
        if kind == name:
            yield at + 8
        length = int.from_bytes(size, order)
        at += 8 + length + (4 if order == "big" else length % 2)
