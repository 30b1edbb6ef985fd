"""Video in and video out, streamed, with timing and sound kept."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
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
        # A damaged one is left to the reader of pictures, which says what is wrong.
        with contextlib.suppress(Exception), Image.open(path, formats=["GIF"]) as image:
            return getattr(image, "is_animated", False)
    return path.suffix.lower() in SUFFIXES


@dataclasses.dataclass
class Timeline:
    """When each frame is shown. Times are whole numbers of `tick` seconds, so that no rate is rounded."""

    rate: Fraction
    tick: Fraction
    starts: list[int] = dataclasses.field(default_factory=list)
    last_length: int = 1

    @classmethod
    def steady(cls, count: int, rate: Fraction = Fraction(25)) -> "Timeline":
        return cls(rate, 1 / rate, list(range(count)))


class Video:
    """An open file, whose frames are upright uint8 RGB."""

    def __init__(self, container: Any) -> None:
        require(container.streams.video, "it has no video stream")
        self._container, self.stream = container, container.streams.video[0]
        images.check_size(self.stream.codec_context.height, self.stream.codec_context.width)
        rate = Fraction(self.stream.average_rate or self.stream.guessed_rate or 25)
        self.timeline = Timeline(rate, Fraction(self.stream.time_base))
        """Of the frames decoded so far."""
        self.aspect = Fraction(self.stream.sample_aspect_ratio or 1)
        """The width of a pixel over its height, once a frame has been decoded."""

    def frames(self) -> Frames:
        """Every frame. A file that ends before it should is refused when that is reached."""
        timeline, container = self.timeline, self._container
        period, packets, end = round(1 / (timeline.rate * timeline.tick)), 0, 0.0
        for packet in container.demux(self.stream, *container.streams.audio):
            require(not packet.is_corrupt, "damaged or truncated")
            end = max(end, float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != self.stream.index:
                continue
            packets += packet.size > 0
            for frame in packet.decode():
                last = timeline.starts[-1] if timeline.starts else None
                in_order = frame.pts is not None and (last is None or frame.pts > last)
                timeline.starts.append(frame.pts if in_order else 0 if last is None else last + period)
                timeline.last_length = frame.duration or period
                yield self._upright(frame)
        require(timeline.starts, "it has no frames")
        # MP4 states its number of frames, and Matroska its duration.
        if "mp4" in container.format.name:
            whole = packets >= self.stream.frames or end >= container.duration / 1e6
            require(whole, f"truncated: {packets} of {self.stream.frames} frames")
        elif "matroska" in container.format.name and len(container.streams) == 1 + len(
            container.streams.audio
        ):
            require(end + 1 >= (container.duration or 0) / 1e6, f"truncated after {end:.1f} s")

    def index(self) -> list[int]:
        """Each frame's time stamp, found without decoding. Containers' own frame counts can be wrong."""
        packets = (p for p in self._container.demux(self.stream) if p.size and not p.is_discard)
        return sorted((packet.dts or 0) if packet.pts is None else packet.pts for packet in packets)

    def frame_at(self, stamp: int) -> np.ndarray:
        """The frame with one of `index`'s stamps, decoded from the key frame before it."""
        self._container.seek(stamp, stream=self.stream)
        frame = None
        for frame in self._container.decode(self.stream):
            if (frame.pts or 0) >= stamp:
                break
        require(frame is not None, "damaged or truncated")
        return self._upright(frame)

    def _upright(self, frame: Any) -> np.ndarray:
        turns, context = round(frame.rotation / 90), self.stream.codec_context
        self.aspect = Fraction(self.stream.sample_aspect_ratio or 1) ** (-1 if turns % 2 else 1)
        return np.rot90(frame.to_ndarray(format="rgb24", width=context.width, height=context.height), turns)


@contextlib.contextmanager
def open(path: Path) -> Iterator[Video]:
    """Opens a video. Any fault within the block is reported with the file's name."""
    av = _pyav(path)
    try:
        with _container(path) as container:
            yield Video(container)
    except av.FFmpegError as error:
        raise UserError(f"{path}: damaged, truncated or not a video ({error.strerror})") from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def check_name(destination: Path) -> None:
    """Refuses a name that no video can be written under, and any name without PyAV."""
    _pyav(destination)
    fits = destination.suffix.lower() in WRITABLE
    require(fits, f"{destination}: a video's name must end in one of {', '.join(WRITABLE)}")


def write(
    destination: Path,
    frames: Iterable[np.ndarray],
    timeline: Timeline,
    *,
    sound: Path | None = None,
    like: Video | None = None,
) -> None:
    """Writes uint8 RGB frames atomically, with one video's sound and another's colours and aspect."""
    av = _pyav(destination)
    check_name(destination)
    with (
        files.atomic(destination) as temporary,
        av.open(str(temporary.resolve()), "w") as writer,
        _container(sound) if sound else contextlib.nullcontext() as reader,
    ):
        # No B-frames: with them, MP4 misstates the length of a video whose rate varies.
        codec, options = (
            ("libvpx-vp9", {"crf": "24", "b": "0"})
            if writer.format.name == "webm"
            else ("libx264", {"crf": "17", "preset": "veryfast", "bf": "0"})
        )
        stream = writer.add_stream(codec, timeline.rate, options)
        stream.time_base = stream.codec_context.time_base = timeline.tick
        soundtrack = _Soundtrack(reader, writer)
        pending: collections.deque[int] = collections.deque()

        def mux(packets: Sequence[Any]) -> None:
            for packet in packets:
                start, *following = timeline.starts[(i := pending.popleft()) : i + 2]
                packet.duration = following[0] - start if following else timeline.last_length
                writer.mux(packet)
                soundtrack.copy(until=start * timeline.tick)

        for count, pixels in enumerate(frames):
            if count == 0:
                _configure(stream.codec_context, pixels.shape[0], pixels.shape[1], like)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24").reformat(
                format=stream.codec_context.pix_fmt, dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = timeline.starts[count], timeline.tick
            pending.append(count)
            mux(stream.encode(frame))
        mux(stream.encode())
        soundtrack.finish()


def transform(source: Path, destination: Path, function: Callable[[Frames], Frames]) -> None:
    """Writes the video whose frames are `function` of the source's, one out for one in."""
    with open(source) as video:
        write(destination, function(video.frames()), video.timeline, sound=source, like=video)


def _pyav(path: Path) -> Any:
    try:
        import av
    except ImportError as error:
        raise UserError(f"{path}: video needs the video extra: pip install 'ganjax[video]'") from error
    return av


def _container(path: Path) -> Any:
    return _pyav(path).open(str(path.resolve()), container_options={"format_whitelist": _CONTAINERS})


def _configure(context: Any, height: int, width: int, like: Video | None) -> None:
    context.height, context.width, context.colorspace = height, width, _BT709
    context.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
    if like:
        source = like.stream.codec_context
        context.color_primaries, context.color_trc = source.color_primaries, source.color_trc
        context.sample_aspect_ratio = like.aspect


class _Soundtrack:
    """Copies a file's sound as it is if the new container takes it, and otherwise encodes it again."""

    def __init__(self, reader: Any, writer: Any) -> None:
        self._writer, sources = writer, reader.streams.audio if reader else ()
        self._streams = {source.index: self._stream_for(source) for source in sources}
        self._packets = reader.demux(*sources) if sources else iter(())

    def _stream_for(self, source: Any) -> tuple[Any, bool]:
        webm, context = self._writer.format.name == "webm", source.codec_context
        if context.codec.canonical_name in (("opus", "vorbis") if webm else ("aac", "mp3", "ac3")):
            return self._writer.add_stream_from_template(source), True
        layout = "mono" if context.channels == 1 else "stereo"
        return self._writer.add_stream("libopus" if webm else "aac", 48000, layout=layout), False

    def copy(self, until: Fraction | None) -> None:
        """Copies up to a time in seconds, and one packet more."""
        for packet in self._packets:
            (stream, as_it_is), time = (
                self._streams[packet.stream.index],
                (packet.pts or 0) * packet.time_base,
            )
            if not as_it_is:
                self._writer.mux([out for frame in packet.decode() for out in stream.encode(frame)])
            elif packet.size:
                packet.stream = stream
                self._writer.mux(packet)
            if until is not None and time >= until:
                return

    def finish(self) -> None:
        self.copy(until=None)
        for stream, as_it_is in self._streams.values():
            self._writer.mux([] if as_it_is else stream.encode())
