"""The formats that are read and written, and the choice of a codec."""

import dataclasses
from fractions import Fraction
from pathlib import Path
from typing import Literal

import numpy as np

from ganjax.types import UserError, require

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv", ".flv", ".f4v"),
    *(".ogv", ".rm", ".rmvb", ".y4m", ".h264", ".264", ".hevc"),
)
"""By which videos are found in folders. FFmpeg tells their formats by content."""
MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
MUXERS |= {".gif": "gif", ".webp": "webp", ".png": "apng"}
ANIMATED = ("gif", "webp", "apng")
WRITABLE = tuple(MUXERS)

_4K, _8K = (4096, 2304), (8192, 4352)
_GIF_RATE = 50  # browsers slow a faster one down to ten frames a second

CodecName = Literal["h264", "hevc", "vp9", "av1", "prores", "ffv1"]


@dataclasses.dataclass(frozen=True)
class Codec:
    encoder: str
    suffixes: tuple[str, ...]
    pixels: str
    """FFmpeg's pixel format for plain frames. The next three are for those that the codec can also hold."""
    deep: str | None = None
    alpha: str | None = None
    deep_alpha: str | None = None
    options: dict[str, str] = dataclasses.field(default_factory=dict)
    crf: tuple[int, range] | None = None
    """The default, and the choices."""
    playable: tuple[int, int] = _8K
    """The largest frame that hardware decoders commonly take."""
    even: bool = False
    """Whether sides must be even."""

    def pixel_format(self, frame: np.ndarray) -> str:
        deep = frame.dtype == np.uint16
        if frame.shape[-1] == 4:
            return (deep and self.deep_alpha) or self.alpha or self.pixels
        return (deep and self.deep) or self.pixels


_MP4 = (".mp4", ".m4v", ".mov", ".mkv")
_420 = ("yuv420p", "yuv420p10le")
# In order of preference. No B-frames: with them, MP4 misstates the length of a video whose rate varies.
CODECS = {
    "h264": Codec(
        "libx264",
        _MP4,
        "yuv420p",  # few players take 10-bit H.264
        # Without the last, x264's result can depend on what its memory held before.
        options={"preset": "veryfast", "bf": "0", "x264-params": "cpu-independent=1"},
        crf=(17, range(1, 52)),
        playable=_4K,
        even=True,
    ),
    "hevc": Codec(
        "libx265", _MP4, *_420, options={"preset": "veryfast", "bf": "0"}, crf=(18, range(52)), even=True
    ),
    "vp9": Codec(
        "libvpx-vp9",
        (".webm", ".mkv"),
        "yuv420p",  # PyAV's build has no 10 bits
        alpha="yuva420p",
        options={"b": "0", "cpu-used": "4", "row-mt": "1"},
        crf=(24, range(64)),
    ),
    "av1": Codec("libsvtav1", (".mp4", ".m4v", ".mkv", ".webm"), *_420, crf=(24, range(1, 64))),
    "prores": Codec("prores_aw", (".mov", ".mkv"), "yuv422p10le", "yuv422p10le", "yuva444p10le", even=True),
    "ffv1": Codec("ffv1", (".mkv",), "bgr0", "gbrp16le", "bgra", "gbrap16le", options={"level": "3"}),
    "gif": Codec("gif", (".gif",), "pal8", alpha="pal8"),
    "webp": Codec("libwebp_anim", (".webp",), "bgra", alpha="bgra"),
    "png": Codec("apng", (".png",), "rgb24", alpha="rgba", options={"pred": "paeth"}),
}


@dataclasses.dataclass(frozen=True)
class Encoding:
    """The user's choices for a video."""

    codec: CodecName | None = None
    """By default, the most widely played one that holds the frames' size, depth and transparency."""
    crf: int | None = None
    """The constant rate factor: lower is better and larger. Animations and lossless codecs have none."""
    quality: int | None = None
    """Of an animated WebP."""

    def __post_init__(self) -> None:
        if self.codec:
            require(self.codec in CODECS, f"codec must be one of {', '.join(CODECS)}, not {self.codec!r}")
            require(self.crf is None or CODECS[self.codec].crf, f"{self.codec} has no --crf")

    def candidates(self, destination: Path) -> list[Codec]:
        """The codecs that the name and the user allow."""
        suffix, named = destination.suffix.lower(), self.codec and CODECS[self.codec]
        allowed = named.suffixes if named else WRITABLE
        require(
            suffix in allowed,
            f"{destination}: the name of {'a video in ' + self.codec if self.codec else 'a video'} "
            f"must end in one of {', '.join(allowed)}",
        )
        return [named] if named else [codec for codec in CODECS.values() if suffix in codec.suffixes]

    def choose(self, destination: Path, frame: np.ndarray, rate: Fraction) -> Codec:
        """The codec for frames like this one."""
        codecs, (height, width, channels) = self.candidates(destination), frame.shape
        require(
            codecs != [CODECS["gif"]] or rate <= _GIF_RATE,
            f"{destination}: GIF stops at {_GIF_RATE} frames a second; use .webp or .mp4",
        )
        codecs = [codec for codec in codecs if codec.alpha or channels == 3]
        require(
            codecs,
            f"{destination}: {self.codec or destination.suffix} cannot hold transparency; "
            f"use .webm, .mov, .gif, .webp or .png{', without --codec' if self.codec else ''}",
        )
        if not self.codec and MUXERS[destination.suffix.lower()] not in ANIMATED:
            playable = [codec for codec in codecs if _fits(codec.playable, width, height)]
            if not playable:
                name = next(name for name, codec in CODECS.items() if codec == codecs[0])
                raise UserError(
                    f"{destination}: {width}x{height} is past 8K, where players stop. Ask for less with "
                    f"--outscale or --width, or write it anyway with --codec {name}"
                )
            codecs = playable
        return next((codec for codec in codecs if codec.deep or frame.dtype == np.uint8), codecs[0])

    def options(self, codec: Codec) -> dict[str, str]:
        """For the codec's encoder."""
        if codec.crf:
            default, choices = codec.crf
            crf = default if self.crf is None else self.crf
            require(crf in choices, f"--crf must be from {choices[0]} to {choices[-1]} for {codec.encoder}")
            return codec.options | {"crf": str(crf)}
        return codec.options | ({"quality": str(self.quality or 95)} if codec == CODECS["webp"] else {})


def _fits(limit: tuple[int, int], width: int, height: int) -> bool:
    return max(width, height) <= limit[0] and width * height <= limit[0] * limit[1]


DEFAULT = Encoding()
