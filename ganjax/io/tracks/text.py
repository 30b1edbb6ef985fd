"""Tracks as text: DeepLabCut's rows of headers, or one header of names such as SLEAP's `nose.x`."""

import array
import collections
import itertools
import operator
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ganjax.io import delimited
from ganjax.io.delimited import Row
from ganjax.io.tracks.layout import CONFIDENCES, Column, Tracks, check_size, from_columns, key
from ganjax.types import UserError, require

_LEVELS = ("individuals", "bodyparts", "coords")
_COORDINATES = ("x", "y", "z", *CONFIDENCES)
_NAMED = re.compile(rf"(.+?)[._ ]({'|'.join(_COORDINATES)})", re.IGNORECASE)
_FRAME, _ANIMAL = ("frameidx", "frame", "frames", "frameindex"), ("track", "animal", "individual")


def read(path: Path) -> Tracks:
    """The file's tracks."""
    wanted = "DeepLabCut's `bodyparts`, or with columns such as `nose.x` and `nose.y`"
    rows = delimited.rows(
        path, lambda cells: _level_column(cells) is not None or _names_points(cells), wanted
    )
    header = next(rows)
    level = _level_column(header[1])
    return _with_named_columns(header, rows) if level is None else _deeplabcut(header, rows, level)


def _level_column(cells: list[str]) -> int | None:
    """Where DeepLabCut names its header rows, and numbers its frames. Saving again adds columns before it."""
    found = (i for i, cell in enumerate(cells) if key(cell) in _LEVELS[:2] and len(cells) > 2)
    return next(found, None)


def _names_points(cells: list[str]) -> bool:
    found = {(m[1], m[2].lower()) for cell in cells if (m := _NAMED.fullmatch(cell))}
    whole = not any(mark in cell for cell in cells for mark in ";\t|")  # or else the separator is another
    return whole and any((part, "y") in found for part, axis in found if axis == "x")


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
    ((frames, values),) = _body(rows, list(columns), level, None, headers["coords"]).values()
    return from_columns(list(columns.values()), frames, values)


def _with_named_columns(header: Row, rows: Iterator[Row]) -> Tracks:
    names = [cell.strip() for cell in header[1]]
    found = {i: m for i, name in enumerate(names) if (m := _NAMED.fullmatch(name))}
    placed = {m[1] for m in found.values() if m[2].lower() in "xy"}
    found = {i: m for i, m in found.items() if m[1] in placed}
    keys = list(map(key, names))
    frame, animal = (next((keys.index(k) for k in wanted if k in keys), None) for wanted in (_FRAME, _ANIMAL))
    tables = _body(rows, list(found), frame, animal, names)
    if len(tables) > 1:
        tables.pop("", None)  # detections that the tracker gave to no animal

    frames = np.unique(np.concatenate([numbers for numbers, _ in tables.values()]))
    check_size(len(frames), len(tables) * len(placed))
    wide = np.full((len(frames), len(tables), len(found)), np.nan, np.float32)
    for a, name in enumerate(sorted(tables)):
        numbers, values = tables[name]
        unique, counts = np.unique(numbers, return_counts=True)
        hint = f"for {name}" if name else "and no track names to tell animals apart"
        require(counts.max() == 1, f"frame {unique[counts.argmax()]} has more than one row {hint}")
        wide[np.searchsorted(frames, numbers), a] = values
    columns = [Column(name, m[1], m[2]) for name in sorted(tables) for m in found.values()]
    # SLEAP has no row for a frame without animals, so its video may start before its first row.
    return from_columns(columns, frames, wide.reshape(len(frames), -1), 0 if "frameidx" in keys else None)


def _body(
    rows: Iterator[Row], wanted: list[int], frame: int | None, animal: int | None, header: list[str]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each animal, its rows' frame numbers and the values of the wanted columns."""
    require(len(wanted) > 1, "it has no columns of x and y")
    numbers, pick = delimited.Numbers(), operator.itemgetter(*wanted)
    width = max(*wanted, frame or 0, animal or 0) + 1
    tables: dict[str, tuple] = collections.defaultdict(lambda: (array.array("q"), array.array("f")))
    for count, (line, cells) in enumerate(rows):
        if len(cells) != len(header):
            bare = not any(cell.strip() for cell in cells[wanted[0] :])
            fits = bare or (len(cells) >= width and not "".join(cells[len(header) :]).strip())
            require(fits, f"line {line} has {len(cells)} cells, but the header has {len(header)}")
            cells += [""] * (width - len(cells))
        frames, values = tables["" if animal is None else cells[animal].strip()]
        frames.append(len(frames) if frame is None else _frame_number(line, cells[frame].strip()))
        values.fromlist(numbers(line, pick(cells)))
        if count % 10_000 == 0:
            check_size(count, len(wanted) // 3)
    require(tables, "it has no frames")
    return {
        name: (np.asarray(frames), np.asarray(values).reshape(len(frames), -1))
        for name, (frames, values) in tables.items()
    }


def _frame_number(line: int, text: str) -> int:
    if match := re.fullmatch(r"\+?(\d{1,15})([.,]0{1,2})?", text):
        return int(match[1])
    raise UserError(f"line {line} has {text[:40]!r} where a frame's number should be")
