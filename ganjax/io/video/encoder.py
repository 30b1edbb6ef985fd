"""Encoding frames into a file, each at its time."""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from ganjax.io import files
from ganjax.io.video import demuxing, formats, mending
from ganjax.io.video.base import Display, Timeline
from ganjax.io.video.filters import FromArrays
from ganjax.io.video.formats import Codec, Encoding
from ganjax.io.video.tracks import Tracks
from ganjax.types import UserError


@contextlib.contextmanager
def open(
    path: Path, like: np.ndarray, timeline: Timeline, encoding: Encoding, display: Display, sound: Path | None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds a frame like the given one. The file appears if the block succeeds."""
    codec, muxer = encoding.choose(path, like, timeline.rate), formats.MUXERS[path.suffix.lower()]
    sound = None if muxer in formats.ANIMATED else sound
    with files.atomic(path) as temporary:
        try:
            with (
                demuxing.open(sound) if sound else contextlib.nullcontext() as reader,
                av.open(f"file:{temporary}", "w", muxer, container_options=_muxing(muxer, display)) as writer,
            ):
                encoder = _Encoder(writer, codec, encoding.options(codec), like, timeline, display)
                encoder.tracks = Tracks(sound, reader, writer, timeline.origin) if sound else None
                yield encoder.add
                encoder.finish()
        except av.FFmpegError as error:
            how = f"with {codec.encoder} at {like.shape[1]}x{like.shape[0]}"
            raise UserError(f"cannot write {path} {how}: {error.strerror}") from error
        if muxer in ("apng", "webp"):
            mending.hold_last_frame(temporary, muxer, timeline)


class _Encoder:
    tracks: Tracks | None = None

    def __init__(
        self,
        writer: Any,
        codec: Codec,
        options: dict[str, str],
        like: np.ndarray,
        timeline: Timeline,
        display: Display,
    ) -> None:
        self._writer, self._timeline, muxer = writer, timeline, writer.format.name
        self._lengths: dict[int, int] = {}
        self._clear_gif = muxer == "gif" and like.shape[-1] == 4
        if self._clear_gif:
            options = options | {"gifflags": "0", "global_palette": "0"}  # whole frames, not differences
        if codec.encoder == "libx265":
            options = options | {"x265-params": _x265_parameters(display)}
        os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder's only switch for its banner

        self._stream = writer.add_stream(codec.encoder, timeline.rate.limit_denominator(1 << 16), options)
        context = self._stream.codec_context
        self._stream.time_base = context.time_base = timeline.tick
        context.pix_fmt, context.thread_type = codec.pixel_format(like), "AUTO"
        if codec.encoder == "libx265" and muxer != "matroska":
            context.codec_tag = "hvc1"  # Apple's players take no other
        self._convert = FromArrays(like, display, context, codec.even, tagged=muxer not in formats.ANIMATED)

    def add(self, pixels: np.ndarray | None) -> None:
        for frame in self._convert(pixels):
            number = len(self._lengths)
            frame.pts, frame.time_base = self._timeline.starts[number], self._timeline.tick
            frame.duration = self._lengths[frame.pts] = self._timeline.length(number)
            self._mux(self._stream.encode(frame))

    def finish(self) -> None:
        self.add(None)
        self._mux(self._stream.encode())
        if self.tracks:
            self.tracks.copy(until=None)

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            start, packet.duration = packet.pts, self._lengths.get(packet.pts, packet.duration)
            if self._clear_gif:
                mending.clear_after(packet)
            self._writer.mux(packet)
            if self.tracks:
                self.tracks.copy(until=start * self._timeline.tick)


def _muxing(muxer: str, display: Display) -> dict[str, str]:
    plays = display.plays
    return {
        "gif": {"loop": str(-1 if plays == 1 else max(plays - 1, 0))},
        "webp": {"loop": str(plays)},
        "apng": {"plays": str(plays)},
        "mp4": {"movflags": "+faststart"},
    }.get(muxer, {})


def _x265_parameters(display: Display) -> str:
    """Silence, and HDR10's metadata, by which a player fits the brightness to its screen."""
    parameters = ["log-level=none"]
    if display.mastering:
        *parts, has_primaries, has_luminance = struct.unpack_from("22i", display.mastering)
        if has_primaries and has_luminance:
            values = np.divide(parts[::2], parts[1::2]) * ([50_000] * 8 + [10_000] * 2)
            text = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*map(round, values))
            parameters.append(f"master-display={text}")
    if display.light_level:
        parameters.append("max-cll={},{}".format(*struct.unpack_from("2I", display.light_level)))
    return ":".join(parameters)
