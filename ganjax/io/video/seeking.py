"""Finding frames by number.

Time stamps cannot be trusted for this: AVI and MPEG lack some, and a seek may land anywhere near one. So each
packet's number is put in place of its stamp, and the decoder hands that on to the frame.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from ganjax.io.video import demuxing
from ganjax.types import require

Decode = Callable[[Iterable[Any]], Iterator[Any]]


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    packets: np.ndarray
    """Each frame's packet, by its number in the stream."""
    keys: np.ndarray
    """A row for each key frame: its number, and its packet's time stamp, position in the file and size."""
    interlaced: bool

    def __len__(self) -> int:
        return len(self.packets)


def index(path: Path, stream: int, decode: Decode) -> Index:
    """Lists the frames: from MP4's and Matroska's time stamps if they can be, or else by decoding."""
    with demuxing.open(path) as container:
        source = container.streams[stream]
        rows = [(p.pts, p.is_keyframe, p.is_discard, _place(p)) for p in container.demux(source) if p.size]
        stamps, is_key, hidden, places = zip(*rows, strict=True)
        stamps_suffice = (
            container.format.name.startswith(("mov", "matroska"))
            and source.codec_context.field_order <= 1  # not interlaced, when a packet may be half a frame
            and len({*stamps} - {None}) == len(stamps)
            and is_key[0]
            and stamps[0] == min(stamps)
            and (not source.codec_context.has_b_frames or list(stamps) != sorted(stamps))
        )
    if stamps_suffice:
        frames = [(number, is_key[number], False) for number in np.argsort(stamps) if not hidden[number]]
    else:
        with demuxing.open(path) as container:
            decoded = decode(_numbered(container.demux(container.streams[stream])))
            frames = [(frame.pts, frame.key_frame, frame.interlaced_frame) for frame in decoded]
    packets, starts, interlaced = zip(*frames, strict=True)
    keys = [(n, *places[packets[n]]) for n in np.flatnonzero(starts) if is_key[packets[n]]]
    return Index(np.array(packets, np.int32), np.array(keys, np.int64).reshape(-1, 4), any(interlaced))


def find(path: Path, stream: Any, index: Index, wanted: range, decode: Decode) -> list[Any]:
    """Some consecutive frames, decoded from the key frame before them."""
    numbers = index.packets[wanted].tolist()

    def decoded(packets: Iterable[Any], first: int) -> list[Any]:
        needed = itertools.takewhile(lambda p: p.pts <= max(numbers), _numbered(packets, first))
        return [frame for frame in decode(needed) if frame.pts in numbers]

    first = 0
    if len(keys := index.keys[index.keys[:, 0] <= wanted[0]]):
        number, stamp, position, size = keys[-1].tolist()
        first = int(index.packets[number])
        if len(found := decoded(_seek(stream, stamp, position, size), first)) == len(numbers):
            return found
    # Counting packets from the start always works. Decoding from there is for key frames that are not whole.
    for start in (first, 0):
        with demuxing.open(path) as container:
            packets = (p for p in container.demux(container.streams[stream.index]) if p.size)
            if len(found := decoded(itertools.islice(packets, start, None), start)) == len(numbers):
                break
    require(len(found) == len(numbers), f"frame {wanted[0]} cannot be decoded")
    return found


def _place(packet: Any) -> tuple[int, int, int]:
    return (packet.dts or 0) if packet.pts is None else packet.pts, packet.pos or -1, packet.size


def _seek(stream: Any, stamp: int, position: int, size: int) -> Iterator[Any]:
    """The packets from the one at this position on, or none if a seek misses it."""
    if position < 0:
        return
    if demuxing.is_broadcast(stream.container):  # with no index, a seek lands late
        stamp -= round(1 / stream.time_base)
    try:
        stream.container.seek(stamp, stream=stream)
    except av.FFmpegError:
        return
    packets = stream.container.demux(stream)
    packet = next(
        (p for p in packets if (p.pos or -1) > position or (p.pos, p.size) == (position, size)), None
    )
    if packet is not None and packet.pos == position:
        yield from itertools.chain([packet], packets)


def _numbered(packets: Iterable[Any], first: int = 0) -> Iterator[Any]:
    for number, packet in enumerate((packet for packet in packets if packet.size), first):
        packet.pts = packet.dts = number
        yield packet
