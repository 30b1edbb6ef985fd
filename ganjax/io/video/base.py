"""What every video has, whichever library reads it: frames, their times, and how to show them."""

import dataclasses
from collections.abc import Iterator, Sequence, Sized
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

Frames = Iterator[np.ndarray]
UNSPECIFIED = 2
"""In the numbering of colour tags that FFmpeg shares with ITU-T H.273."""
_PQ, _HLG = 16, 18


@dataclasses.dataclass
class Timeline:
    """When each frame is shown. Times are whole numbers of `tick` seconds, so that no rate is rounded."""

    rate: Fraction
    tick: Fraction
    starts: list[int] = dataclasses.field(default_factory=list)
    last_length: int = 1
    origin: Fraction = Fraction(0)
    """The time in the source, in seconds, that is zero here. Its sound is shifted by as much."""

    @classmethod
    def steady(cls, count: int, rate: Fraction = Fraction(25)) -> "Timeline":
        return cls(rate, 1 / rate, list(range(count)))

    def add(self, start: int, length: int) -> None:
        self.starts.append(start)
        self.last_length = length

    def length(self, number: int) -> int:
        """How long a frame is shown."""
        start, *following = self.starts[number : number + 2]
        return following[0] - start if following else self.last_length


@dataclasses.dataclass(frozen=True)
class Display:
    """What a player needs beside the frames."""

    aspect: Fraction = Fraction(1)
    """The width of a pixel over its height."""
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    mastering: bytes | None = None
    """HDR10's mastering display, as FFmpeg's `AVMasteringDisplayMetadata`."""
    light_level: bytes | None = None
    """HDR10's brightest pixel and frame, as FFmpeg's `AVContentLightMetadata`."""
    plays: int = 0
    """How often an animation plays; 0 is for ever."""

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)


class Video(Protocol):
    """An open file. Frames are upright RGB or RGBA: uint8, or uint16 where the file has more than 8 bits."""

    timeline: Timeline
    """Of the frames that `frames` has given so far."""
    display: Display

    @property
    def transparent(self) -> bool:
        """Whether any pixel of any frame is less than opaque."""

    @property
    def suffix(self) -> str:
        """Of the usual format that holds such frames."""

    def frames(self, fields: bool = False) -> Frames:
        """Every frame, once. With `fields`, an interlaced frame gives two, as it does in a player."""

    def index(self) -> Sized:
        """What `pick` needs, even after the file has been opened anew. Its length is the number of frames."""

    def pick(self, index: Any, numbers: Sequence[int]) -> list[np.ndarray]:
        """Some of `frames()`, by number."""


def any_transparent(frames: Frames) -> bool:
    """Judged at 8 bits, since full opacity in 10 or 12 does not come to 65,535."""
    return any(frame[..., 3].min() >> 8 * (frame.itemsize - 1) < 255 for frame in frames)
