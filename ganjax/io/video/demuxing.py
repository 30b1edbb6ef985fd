"""Opening a file with FFmpeg, and its packets on one unbroken clock."""

import contextlib
import errno
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av

from ganjax.io.video import truncation
from ganjax.types import UserError, naming, require

SALVAGE = "`ffmpeg -i FILE whole.mkv` saves what can be played"
_JUMP_SECONDS = 10  # the ffmpeg program's threshold


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in any fault of this block."""
    with naming(path):
        try:
            yield
        except av.FFmpegError as error:
            unknown = error.errno in (errno.ENOSYS, errno.EOPNOTSUPP)
            cause = (
                "FFmpeg cannot read its kind of frames" if unknown else "damaged, truncated or not a video"
            )
            raise UserError(f"{cause} ({error.strerror})") from error


@contextlib.contextmanager
def open(path: Path) -> Iterator[Any]:
    """The file's container, unless it is shorter than it says."""
    with contextlib.ExitStack() as stack:
        with reading(path):
            require(size := path.stat().st_size, "the file is empty")
            # FFmpeg gets the open file and no protocol, so a playlist cannot make it open anything else.
            file, closed = stack.enter_context(path.open("rb")), {"protocol_whitelist": "none"}
            container = stack.enter_context(av.open(file, "r", container_options=closed))
            stated = truncation.stated_size(file, container.format.name)
            require(size >= stated, f"truncated: it has {size:,} of {stated:,} bytes. {SALVAGE}")
        yield container


def is_broadcast(container: Any) -> bool:
    """Whether it is a stream such as MPEG-TS, which may start, stop and reset its clock anywhere."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def packets(container: Any, streams: Sequence[Any]) -> Iterator[Any]:
    """The streams' packets. Where a broadcast's clock jumps, the gap is closed."""
    shifts = {stream.index: 0 for stream in streams}
    expected: dict[int, int] = {}
    continuous = {s.index for s in streams if s.type != "subtitle"} if is_broadcast(container) else ()
    for packet in (packet for packet in container.demux(*streams) if packet.size):
        if (index := packet.stream.index) in continuous and packet.dts is not None:
            jump = packet.dts + shifts[index] - expected.get(index, packet.dts)
            if not -0.1 < float(jump * packet.time_base) < _JUMP_SECONDS:
                shifts[index] -= jump
            packet.dts += shifts[index]
            packet.pts = None if packet.pts is None else packet.pts + shifts[index]
            expected[index] = packet.dts + (packet.duration or 0)
        yield packet
