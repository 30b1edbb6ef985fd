"""Animated GIF, PNG, WebP and AVIF, read with Pillow."""

import contextlib
import functools
import io
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageOps

from ganjax.io import images
from ganjax.io.video.base import Display, Frames, Timeline, any_transparent
from ganjax.types import UserError

_TICKS_PER_MS = 30  # PNG's delays are fractions, such as 1/30 s
_SUFFIXES = {"GIF": ".gif", "PNG": ".png", "WEBP": ".webp", "AVIF": ".webp"}


@contextlib.contextmanager
def open(path: Path) -> Iterator["Animation"]:
    with Image.open(path, formats=list(_SUFFIXES)) as image:
        yield Animation(path, image)


class Animation:
    """A `Video` whose frames are uint8 sRGB."""

    def __init__(self, path: Path, image: Any) -> None:
        self._path, self._image, self.suffix = path, image, _SUFFIXES[image.format]
        self._profile, loop = image.info.get("icc_profile"), image.info.get("loop")
        if image.format == "GIF":  # it counts repeats, where the others count plays
            loop = 1 if loop is None else loop and loop + 1
        self.display = Display(plays=loop or 0)
        self._skipped = int(image.info.get("default_image", False))  # a still for viewers that know no APNG
        with self._reading():
            self._count = image.n_frames - self._skipped
        self._mode = "RGBA" if image.has_transparency_data else "RGB"
        self._frame(0)
        tick = Fraction(1, 1000 * _TICKS_PER_MS)
        self.timeline = Timeline(1 / (self._length() * tick), tick)

    @functools.cached_property
    def transparent(self) -> bool:
        return self._mode == "RGBA" and any_transparent(map(self._frame, self.index()))

    def frames(self, fields: bool = False) -> Frames:
        start = 0
        for frame in map(self._frame, self.index()):
            self.timeline.add(start, self._length())
            start += self._length()
            yield frame

    def index(self) -> range:
        return range(self._count)

    def pick(self, index: range, numbers: Sequence[int]) -> list[np.ndarray]:
        found = {number: self._frame(number) for number in sorted(numbers)}
        return [found[number] for number in numbers]

    def _frame(self, number: int) -> np.ndarray:
        with self._reading():
            self._image.seek(number + self._skipped)
            images.check_size(self._image.height, self._image.width)
            frame = ImageOps.exif_transpose(self._image).convert(self._mode)
            if self._profile:
                srgb = ImageCms.createProfile("sRGB")
                ImageCms.profileToProfile(frame, io.BytesIO(self._profile), srgb, inPlace=True)
            return np.asarray(frame)

    def _length(self) -> int:
        """Of the current frame. Browsers take 10 ms or less to mean 100."""
        milliseconds = self._image.info.get("duration", 0)
        return round((milliseconds if milliseconds > 10 else 100) * _TICKS_PER_MS)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(f"{self._path}: {error}") from error
        except MemoryError:
            raise
        except Exception as error:  # Pillow reports damage with every type of error
            raise UserError(f"{self._path}: damaged or truncated ({error})") from error
