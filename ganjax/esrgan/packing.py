"""Cutting pictures into pieces, and packing pieces onto canvases of one shape.

A piece carries a halo of its neighbours' pixels on each side where it was cut, and none at the picture's
own edge. Pieces on a canvas are a pixel apart, which is all that 3x3 convolutions need if it stays zero.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

Shape = tuple[int, int]
GAP = 1


@dataclasses.dataclass(frozen=True)
class Span:
    """Part of one axis of a picture that is `limit` pixels long."""

    start: int
    stop: int
    limit: int
    halo: int

    @property
    def read(self) -> range:
        """The pixels that the network must see to give these."""
        return range(max(self.start - self.halo, 0), min(self.stop + self.halo, self.limit))

    def split(self, room: int) -> tuple["Span", "Span | None"]:
        """As much as can be read in `room` pixels, and what is left."""
        if len(self.read) <= room:
            return self, None
        middle = self.read.start + room - self.halo
        return dataclasses.replace(self, stop=middle), dataclasses.replace(self, start=middle)


@dataclasses.dataclass(frozen=True)
class Piece:
    picture: int
    rows: Span
    columns: Span

    @property
    def shape(self) -> Shape:
        return len(self.rows.read), len(self.columns.read)


Placement = tuple[Piece, int, int]
"""A piece, and the row and column of its corner on the canvas."""


def cut(picture: int, shape: Shape, tile: int, halo: int) -> list[Piece]:
    """The fewest pieces of at most `tile` pixels a side, halos included, all about the same size."""

    def spans(length: int) -> Iterator[Span]:
        count = math.ceil((length - 2 * halo) / (tile - 2 * halo)) if length > tile else 1
        inner = [halo + (length - 2 * halo) * i // count for i in range(1, count)]
        return (Span(a, b, length, halo) for a, b in itertools.pairwise([0, *inner, length]))

    return [Piece(picture, *pair) for pair in itertools.product(spans(shape[0]), spans(shape[1]))]


def pack(pieces: Iterable[Piece], canvas: Shape, *, recut: bool) -> list[list[Placement]]:
    """Fills canvases with the largest pieces that fit. With `recut`, it cuts pieces to fill what is left."""
    waiting = sorted(pieces, key=lambda piece: math.prod(piece.shape))
    sheets = []
    while waiting:
        sheet: list[Placement] = []
        spaces = [(0, 0, *canvas)]
        while spaces and waiting:
            top, left, height, width = spaces.pop()
            if piece := _take(waiting, height, width, recut):
                sheet.append((piece, top, left))
                rows, columns = (side + GAP for side in piece.shape)
                # Of the two ways to divide the rest, keep the one that leaves the larger rectangle whole.
                tall = height * (width - columns) > width * (height - rows)
                spaces.append((top, left + columns, height if tall else rows - GAP, width - columns))
                spaces.append((top + rows, left, height - rows, columns - GAP if tall else width))
        assert sheet, "a piece is larger than the canvas"
        sheets.append(sheet)
    return sheets


def _take(waiting: list[Piece], height: int, width: int, recut: bool) -> Piece | None:
    """Removes a piece for this space from among the largest few dozen, which keeps packing linear."""
    for i in range(len(waiting) - 1, max(len(waiting) - 64, 0) - 1, -1):
        if waiting[i].shape[0] <= height and waiting[i].shape[1] <= width:
            return waiting.pop(i)
    if not recut or min(height, width) <= 4 * waiting[-1].rows.halo:  # halos would eat half of it
        return None
    piece = waiting.pop()
    (rows, below), (columns, beside) = piece.rows.split(height), piece.columns.split(width)
    waiting += [Piece(piece.picture, r, c) for r, c in ((rows, beside), (below, piece.columns)) if r and c]
    return Piece(piece.picture, rows, columns)
