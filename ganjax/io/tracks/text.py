"""Tracks as text: DeepLabCut's rows of headers, or one header, as in each layout of SLEAP's."""

import array
import collections
import functools
import itertools
import operator
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ganjax.io import delimited
from ganjax.io.delimited import Row
from ganjax.io.tracks.layout import (
    CONFIDENCES,
    Column,
    Tracks,
    check_one_video,
    check_size,
    columns_of,
    from_columns,
    key,
)
from ganjax.types import UserError, require

_LEVELS = ("individuals", "bodyparts", "coords")
_COORDINATES = ("x", "y", "z", *CONFIDENCES)
_NAMED = re.compile(rf"(.+?)[._ ]({'|'.join(_COORDINATES)})", re.IGNORECASE)
_FRAME, _ANIMAL = ("frameidx", "frame", "frames", "frameindex"), ("track", "animal", "individual")
_PART, _VIDEO = ("node", "nodename", "bodypart", "keypoint"), ("videopath", "videoidx", "video")
_NO_NAME = {*delimited.MISSING, "nan"}
_TOTALS = ("total", "sum", "mean", "average")
_SLOT = re.compile(r"(inst\d+)[._ ].+|(.+)[._ ]track[._ ]score", re.IGNORECASE)
_Table = tuple[list[Column], np.ndarray, np.ndarray, list[str]]
"""The columns, and each row's frame, values and track."""


def read(path: Path) -> Tracks:
    """The file's tracks."""
    wanted = "DeepLabCut's `bodyparts`, or with columns such as `nose.x` and `nose.y`"
    rows = delimited.rows(path, _is_header, wanted)
    header = next(rows)
    level = _level_column(header[1])
    return _with_one_header(header, rows) if level is None else _deeplabcut(header, rows, level)


def _is_header(cells: list[str]) -> bool:
    return _level_column(cells) is not None or _names_points(cells) or _lists_points(cells)


def _level_column(cells: list[str]) -> int | None:
    """Where DeepLabCut names its header rows, and numbers its frames. Saving again adds columns before it."""
    found = (i for i, cell in enumerate(cells) if key(cell) in _LEVELS[:2] and len(cells) > 2)
    return next(found, None)


def _names_points(cells: list[str]) -> bool:
    found = {(m[1], m[2].lower()) for cell in cells if (m := _NAMED.fullmatch(cell))}
    whole = not any(mark in cell for cell in cells for mark in ";\t|")  # or else the separator is another
    return whole and any((part, "y") in found for part, axis in found if axis == "x")


def _lists_points(cells: list[str]) -> bool:
    """Whether the table has a row for each point."""
    keys = set(map(key, cells))
    return {"x", "y"} <= keys and not keys.isdisjoint(_PART) and not keys.isdisjoint(_FRAME)


def _deeplabcut(first: Row, rows: Iterator[Row], level: int) -> Tracks:
    headers = {}
    for _, cells in itertools.chain([first], itertools.islice(rows, 2)):
        headers[key("".join(cells[level : level + 1]))] = [cell.strip() for cell in cells]
        if "coords" in headers:
            break
    require(
        {"bodyparts", "coords"} <= set(headers), "it lacks one of DeepLabCut's rows `bodyparts` and `coords`"
    )
    columns, above = {}, Column("", "", "")
    for i, names in enumerate(
        itertools.zip_longest(*(headers.get(name, []) for name in _LEVELS), fillvalue="")
    ):
        if names[2].lower() in _COORDINATES:
            # A spreadsheet's merged cells name only their first column.
            columns[i] = above = Column(names[0] or above.animal, names[1] or above.part, names[2])
    frames, values, _ = _body(rows, headers["coords"], list(columns), level, [])
    return from_columns(list(columns.values()), frames, values)


def _with_one_header(header: Row, rows: Iterator[Row]) -> Tracks:
    names = [cell.strip() for cell in header[1]]
    keys = list(map(key, names))

    def place(*wanted: str) -> int | None:
        return next((keys.index(k) for k in wanted if k in keys), None)

    def body(numbers: list[int], *texts: int | None) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
        frames, values, (videos, *found) = _body(
            rows, names, numbers, place(*_FRAME), [place(*_VIDEO), *texts]
        )
        for last in (column[-1] for column in found):
            require(key(last) not in _TOTALS, f"its last row is a spreadsheet's {last}; remove it")
        check_one_video(set(videos) - {""})
        return frames, values, found

    # SLEAP has no row for a frame without animals, so its video may start before its first row.
    length = 0 if "frameidx" in keys else None
    if _lists_points(names):
        require("z" not in keys, "it holds 3-D tracks, and only 2-D ones can be used")
        numbers = [i for i in (place("x"), place("y"), place(*CONFIDENCES)) if i is not None]
        frames, values, (tracks, parts) = body(numbers, place(*_ANIMAL), place(*_PART))
        return from_columns(*_points_as_poses(frames, values, tracks, parts), length)

    found = {i: m for i, name in enumerate(names) if (m := _NAMED.fullmatch(name))}
    placed = {m[1] for m in found.values() if m[2].lower() in "xy"}
    columns = {i: Column("", m[1], m[2]) for i, m in found.items() if m[1] in placed}
    slots = list(
        dict.fromkeys((m[1] or "").lower() or m[2] for name in names if (m := _SLOT.fullmatch(name)))
    )
    if slots:
        frames, values, held = body(list(columns), *(place(key(f"{slot}.track")) for slot in slots))
        return from_columns(*_slots_as_poses(list(columns.values()), frames, values, slots, held), length)
    frames, values, (tracks,) = body(list(columns), place(*_ANIMAL))
    if place(*_FRAME) is None:  # each animal's rows are then its frames
        counters: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
        frames = np.array([next(counters[track]) for track in tracks])
    return from_columns(list(columns.values()), frames, values, tracks, length)


def _points_as_poses(frames: np.ndarray, values: np.ndarray, tracks: list[str], parts: list[str]) -> _Table:
    """From a row for each point. A part that comes again in a frame and track starts another pose."""
    columns = {part: i for i, part in enumerate(dict.fromkeys(parts))}
    counters: dict[tuple, Iterator[int]] = collections.defaultdict(itertools.count)
    poses: dict[tuple[int, str, int], int] = {}
    rows = [
        poses.setdefault((frame, track, next(counters[frame, track, part])), len(poses))
        for frame, track, part in zip(frames.tolist(), tracks, parts, strict=True)
    ]
    check_size(len(poses), len(columns))
    wide = np.full((len(poses), len(columns), 3), np.nan, np.float32)
    wide[rows, [columns[part] for part in parts], : values.shape[1]] = values
    numbers, owners, _ = zip(*poses, strict=True)
    return columns_of(list(columns)), np.array(numbers), wide.reshape(len(poses), -1), list(owners)


def _slots_as_poses(
    columns: list[Column], frames: np.ndarray, values: np.ndarray, slots: list[str], held: list[list[str]]
) -> _Table:
    """From a row for each frame. `inst0` is whichever animal came first, and `inst0.track` says which."""
    inner: dict[Column, dict[int, int]] = collections.defaultdict(dict)
    for i, column in enumerate(columns):
        owners = [s for s, slot in enumerate(slots) if re.match(rf"(?i){re.escape(slot)}[._ ].", column.part)]
        require(owners, f"its column {column.part}.{column.coordinate} is none of {', '.join(slots)}")
        s = max(owners, key=lambda s: len(slots[s]))
        inner[column._replace(part=column.part[len(slots[s]) + 1 :])][s] = i
    check_size(len(frames) * len(slots), len(inner) // 3)
    long = np.full((len(slots), len(frames), len(inner)), np.nan, np.float32)
    for c, sources in enumerate(inner.values()):
        long[list(sources), :, c] = values[:, list(sources.values())].T
    names = ["" if re.fullmatch(r"inst\d+", slot) else slot for slot in slots]
    tracks = [track or name for name, own in zip(names, held, strict=True) for track in own]
    return list(inner), np.tile(frames, len(slots)), long.reshape(len(tracks), -1), tracks


def _body(
    rows: Iterator[Row], header: list[str], numbers: list[int], frame: int | None, texts: list[int | None]
) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
    """The rows' frame numbers, and the columns of `numbers` and of `texts`. None is an empty column."""
    require(len(numbers) > 1, "it has no columns of x and y")
    parse, pick = delimited.Numbers(), operator.itemgetter(*numbers)
    width = max(i or 0 for i in (*numbers, frame, *texts)) + 1
    frames, values = array.array("q"), array.array("f")
    found: list[list[str]] = [[] for _ in texts]
    for count, (line, cells) in enumerate(rows):
        if len(cells) != len(header):
            bare = not any(cell.strip() for cell in cells[numbers[0] :])
            fits = bare or (len(cells) >= width and not "".join(cells[len(header) :]).strip())
            require(fits, f"line {line} has {len(cells)} cells, but the header has {len(header)}")
            cells += [""] * (width - len(cells))
        frames.append(count if frame is None else _frame_number(line, cells[frame].strip()))
        values.fromlist(parse(line, pick(cells)))
        for column, i in zip(found, texts, strict=True):
            column.append("" if i is None else _name(cells[i]))
        if count % 10_000 == 0:
            check_size(count, max(len(numbers) // 3, 1))
    require(frames, "it has no frames")
    return np.asarray(frames), np.asarray(values).reshape(len(frames), -1), found


@functools.lru_cache(4096)  # which also stores each name once
def _name(cell: str) -> str:
    name = unicodedata.normalize("NFC", cell.strip())
    return "" if name.lower() in _NO_NAME else name


def _frame_number(line: int, text: str) -> int:
    if match := re.fullmatch(r"\+?(\d{1,15})([.,]0{1,2})?", text):
        return int(match[1])
    if match := re.fullmatch(r"labeled-data/.+/img(\d{1,15})\.png", text):  # as sleap-io writes this layout
        return int(match[1])
    raise UserError(f"line {line} has {text[:40]!r} where a frame's number should be")
