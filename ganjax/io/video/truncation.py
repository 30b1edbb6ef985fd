"""Whether a file is as long as it says. FFmpeg takes an early end for the end, and does not tell."""

import os
import uuid
from typing import BinaryIO

_ASF_PROPERTIES = uuid.UUID("8CABDCA1-A947-11CF-8EE4-00C00C205365").bytes_le
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


def stated_size(file: BinaryIO, demuxer: str) -> int:
    """The bytes that the file's headers promise, or 0 where they do not say, as in a live recording."""
    position, size = file.tell(), file.seek(0, os.SEEK_END)

    def read(offset: int, count: int) -> bytes:
        file.seek(min(offset, size))
        return file.read(count)

    head, end = read(0, 1 << 16), 0
    if "mp4" in demuxer:
        while len(box := read(end, 16)) >= 8 and box[4:8].isalnum():
            length = int.from_bytes(box[:4])
            end += max(int.from_bytes(box[8:]) if length == 1 else length or size - end, 8)
            if end > size and box[4:8] not in (b"mdat", b"moof", b"moov"):
                end = size  # phones append notes of their own
                break
    elif demuxer == "avi":
        while (chunk := read(end, 8))[:4] == b"RIFF" and chunk[4:] != b"\xff" * 4:
            end += 8 + int.from_bytes(chunk[4:], "little")
    elif "matroska" in demuxer and (rest := head.partition(_MATROSKA_SEGMENT)[2]):
        digits = 9 - rest[0].bit_length()
        unknown = (1 << 7 * digits) - 1
        length = int.from_bytes(rest[:digits]) & unknown
        end = 0 if length == unknown else len(head) - len(rest) + digits + length
    elif demuxer == "asf" and len(rest := head.partition(_ASF_PROPERTIES)[2]) > 72:
        end = 0 if rest[72] & 1 else int.from_bytes(rest[24:32], "little")  # the flag marks a broadcast
    file.seek(position)
    return end
