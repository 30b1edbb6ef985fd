"""Video in and video out, streamed, with timing and sound kept."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ganjax.io import files, images
from ganjax.types import UserError, require

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".flv")
WRITABLE = (".mp4", ".mov", ".mkv", ".webm")
_CONTAINERS = "mov,matroska,avi,mpeg,asf,flv,gif,apng"  # not playlists, which name other files and addresses
_BT709 = 1

Frames = Iterator[np.ndarray]


def is_video(path: Path) -> bool:
    """Whether the file has a video's suffix or is an animated GIF."""
    if path.suffix.lower() == ".gif":
        with (
            contextlib.suppress(Exception),
            Image.open(path, formats=["GIF"]) as image,
        ):  # else read as a picture
            return getattr(image, "is_animated", False)
    return path.suffix.lower() in SUFFIXES


def transform(source: Path, destination: Path, function: Callable[[Frames], Frames]) -> None:
    """Writes the video whose frames are `function` of the source's: upright uint8 RGB, one out for one in."""
    try:
        import av
    except ImportError as error:
        raise UserError(f"{source}: video needs PyAV; install ganjax with its `video` extra") from error
    require(
        destination.suffix.lower() in WRITABLE,
        f"{destination}: a video's name must end in one of {', '.join(WRITABLE)}",
    )
    try:
        with (
            av.open(str(source.resolve()), container_options={"format_whitelist": _CONTAINERS}) as reader,
            files.atomic(destination) as temporary,
            av.open(str(temporary.resolve()), "w") as writer,
        ):
            _Transcoder(reader, writer).run(function)
    except (av.FFmpegError, UserError) as error:
        cause = (
            f"damaged, truncated or not a video ({error.strerror})"
            if isinstance(error, av.FFmpegError)
            else error
        )
        raise UserError(f"{source}: {cause}") from error


class _Transcoder:
    def __init__(self, reader: Any, writer: Any) -> None:
        require(reader.streams.video, "it has no video stream")
        self.reader, self.writer, self.source = reader, writer, reader.streams.video[0]
        images.check_size(self.source.codec_context.height, self.source.codec_context.width)
        self.webm = writer.format.name == "webm"
        self.rate = self.source.average_rate or self.source.guessed_rate or Fraction(25)
        # No B-frames: with them, MP4 misstates the length of a video whose rate varies.
        codec, options = (
            ("libvpx-vp9", {"crf": "24", "b": "0"})
            if self.webm
            else ("libx264", {"crf": "17", "preset": "veryfast", "bf": "0"})
        )
        self.video = writer.add_stream(codec, self.rate, options)
        self.video.time_base = self.video.codec_context.time_base = self.source.time_base
        self.sounds = {stream.index: self._sound_stream(stream) for stream in reader.streams.audio}
        self.times: collections.deque[int] = collections.deque()
        self.durations: dict[int, int] = {}
        self.sound_packets: list[Any] = []
        self.turned = False

    def _sound_stream(self, stream: Any) -> tuple[Any, bool]:
        """The output stream, and whether packets can be copied to it unchanged."""
        if stream.codec_context.codec.canonical_name in (
            ("opus", "vorbis") if self.webm else ("aac", "mp3", "ac3")
        ):
            return self.writer.add_stream_from_template(stream), True
        layout = "mono" if stream.codec_context.channels == 1 else "stereo"
        return self.writer.add_stream("libopus" if self.webm else "aac", 48000, layout=layout), False

    def run(self, function: Callable[[Frames], Frames]) -> None:
        import av

        for count, pixels in enumerate(function(self._decode())):
            if count == 0:
                self._configure(*pixels.shape[:2])
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(
                format=self.video.codec_context.pix_fmt, dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = self.times.popleft(), self.source.time_base
            self._write(self.video.encode(frame))
        self._write(self.video.encode())
        for stream, copied in self.sounds.values():
            self.writer.mux([] if copied else stream.encode())

    def _configure(self, height: int, width: int) -> None:
        context, source = self.video.codec_context, self.source.codec_context
        context.height, context.width = height, width
        context.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        context.colorspace, context.color_primaries, context.color_trc = (
            _BT709,
            source.color_primaries,
            source.color_trc,
        )
        if aspect := self.source.sample_aspect_ratio:
            context.sample_aspect_ratio = 1 / aspect if self.turned else aspect

    def _write(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self.durations.pop(packet.pts, 0)
        self.writer.mux(packets)
        for packet in self.sound_packets:  # held back until now, since the header needs the picture's size
            stream, copied = self.sounds[packet.stream.index]
            if not copied:
                self.writer.mux([out for frame in packet.decode() for out in stream.encode(frame)])
            elif packet.size:
                packet.stream = stream
                self.writer.mux(packet)
        self.sound_packets.clear()

    def _decode(self) -> Frames:
        period, packets, time, end = round(1 / (self.rate * self.source.time_base)), 0, None, 0.0
        for packet in self.reader.demux(self.source, *self.reader.streams.audio):
            require(not packet.is_corrupt, "damaged or truncated")
            end = max(end, float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index in self.sounds:
                self.sound_packets.append(packet)
                continue
            packets += packet.size > 0
            for frame in packet.decode():
                in_order = frame.pts is not None and (time is None or frame.pts > time)
                time = frame.pts if in_order else 0 if time is None else time + period
                self.times.append(time)
                self.durations[time] = frame.duration or period
                self.turned = frame.rotation % 180 != 0
                size = {"width": self.source.codec_context.width, "height": self.source.codec_context.height}
                yield np.rot90(frame.to_ndarray(format="rgb24", **size), round(frame.rotation / 90))
        require(time is not None, "it has no frames")
        # MP4 states its number of frames, and Matroska its duration.
        if "mp4" in self.reader.format.name:
            require(
                packets >= self.source.frames or end >= self.reader.duration / 1e6,
                f"truncated: {packets} of {self.source.frames} frames",
            )
        elif "matroska" in self.reader.format.name and len(self.reader.streams) == 1 + len(self.sounds):
            require(end + 1 >= (self.reader.duration or 0) / 1e6, f"truncated after {end:.1f} s")
