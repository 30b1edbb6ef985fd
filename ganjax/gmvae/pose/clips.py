"""Each cluster's typical bouts, cut from the recordings' videos, as a grid with the points drawn on."""

import dataclasses
import logging
import math
from collections.abc import Iterator, Mapping, Sequence, Sized
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ganjax import jobs
from ganjax.gmvae.pose import movements
from ganjax.gmvae.pose.cleaning import Cleaned
from ganjax.gmvae.pose.description import Example
from ganjax.gmvae.pose.preparation import Preparation
from ganjax.gmvae.pose.survey import sample
from ganjax.io import video
from ganjax.types import require
from ganjax.viz import grids

SIDE, COLUMNS, RATE, SHORTEST = 320, 3, 25, 2.0
"""A tile's pixels, the tiles in a row, and a clip's frames a second and least seconds."""
COLOURS = ("#ffd500", "#00e5ff", "#ff5ce1", "#7dff5c")
"""Of the animals, in turn."""
_PIXELS_AT_ONCE = 1 << 26
log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Footage:
    """A recording's video."""

    path: Path
    index: Sized
    pixels: int
    """In a frame."""

    @classmethod
    def of(cls, path: Path, cleaned: Cleaned) -> "Footage":
        """Refuses a video that the tracks cannot be of."""
        with video.open(path) as source:
            index, rate = source.index(), float(source.timeline.rate)
            height, width = source.pick(index, [0])[0].shape[:2]
        recording, frames = cleaned.recording, cleaned.first_frame + len(cleaned.seen)
        require(
            len(index) >= frames - 1, f"it has {len(index)} frames, but {recording.path.name} has {frames}"
        )
        points = cleaned.origin + cleaned.length * sample(cleaned.points)[sample(cleaned.visible)]
        outside = np.mean(
            (np.abs(points.real / width - 0.5) > 0.5) | (np.abs(points.imag / height - 0.5) > 0.5)
        )
        require(
            outside < 0.2,
            f"{outside:.0%} of the points of {recording.path.name} lie outside its {width}x{height} pixels; "
            "give the video that was tracked, at the same size",
        )
        if abs(math.log(rate / recording.fps)) > 0.05:
            log.warning(
                "%s plays at %.4g frames a second, but the tracks' rate is %g", path, rate, recording.fps
            )
        return cls(path, index, height * width)

    def frames(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        """As 8-bit RGB."""
        with video.open(self.path) as source:
            for some in jobs.groups(
                numbers.clip(0, len(self.index) - 1), _PIXELS_AT_ONCE, lambda _: self.pixels
            ):
                for frame in source.pick(self.index, some):
                    yield (frame[..., :3] >> 8 * (frame.itemsize - 1)).astype(np.uint8, copy=False)


def write(
    examples: Sequence[Example], footage: Mapping[str, Footage], preparation: Preparation, path: Path
) -> None:
    """Writes the bouts side by side, each around its middle. `footage` is by the recordings' names."""
    count = round(max(preparation.seconds, SHORTEST) * RATE)
    offsets = (np.arange(count) - count // 2) / RATE
    tiles = [list(_tiles(x, offsets, footage[x.result.recording.name], preparation)) for x in examples]
    sheets = (grids.sheet(np.stack(each), columns=COLUMNS) for each in zip(*tiles, strict=True))
    video.write(path, sheets, video.Timeline.steady(count, Fraction(RATE)))


def _tiles(
    example: Example, offsets: np.ndarray, footage: Footage, preparation: Preparation
) -> Iterator[np.ndarray]:
    """The view stands still, so that travel shows. The points are drawn only while the bout lasts."""
    cleaned, rows = example.result.cleaned, example.around(offsets)
    frames, bones = cleaned.resampled(rows, preparation.rate), movements.bones(preparation)
    corner, side = movements.square(cleaned.points[frames], cleaned.visible[frames], 0.4)
    left_top, pixels = cleaned.origin + cleaned.length * corner, round(cleaned.length * side)
    left, top = round(left_top.real), round(left_top.imag)
    for row, frame, picture in zip(rows, frames, footage.frames(cleaned.first_frame + rows), strict=True):
        tile = Image.fromarray(picture).crop((left, top, left + pixels, top + pixels)).resize((SIDE, SIDE))
        draw, during = ImageDraw.Draw(tile), 0 <= row - example.start < example.frames
        for a in np.flatnonzero(cleaned.visible[frame] & during):
            colour, pose = COLOURS[a % len(COLOURS)], (cleaned.points[frame, a] - corner) * SIDE / side
            for bone in bones:
                draw.line([(z.real, z.imag) for z in pose[list(bone)].tolist()], colour)
            for p, z in enumerate(pose.tolist()):
                draw.circle((z.real, z.imag), 4 if p == preparation.axis[1] else 2, colour)
        yield grids.captioned(
            np.asarray(tile), f"frame {cleaned.first_frame + row} of {cleaned.recording.name}"
        )
