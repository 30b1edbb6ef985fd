"""A person's labels for a recording's frames."""

import dataclasses
import functools
import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ganjax.gmvae.pose import names
from ganjax.gmvae.pose.cleaning import Cleaned
from ganjax.io import delimited
from ganjax.io.tracks import key
from ganjax.types import naming, require

MOST_LABELS, MOST_COLUMNS = 200, 200
OTHER = "other"
"""The label of frames between bouts."""
_FRAME = ("frame", "frames", "frameidx", "frameindex", "framenumber")
_BEHAVIOUR = ("label", "behaviour", "behavior")
_EDGES = {
    "frames": (("startframe", "firstframe"), ("stopframe", "endframe", "lastframe")),
    "seconds": (("starts", "startseconds"), ("stops", "stopseconds", "ends", "endseconds")),
}
_NOT_LABELS = re.compile(r"(notes?|remarks?|comments?|time|timestamp|times|seconds)?")
_MISSING = delimited.MISSING - {"none"} | {"nan"}
_WANTED = (
    "a column `frame` and one of labels; or with `label` and either `start_frame` and `stop_frame`, "
    "or `start_seconds` and `stop_seconds`"
)
log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """One column of a file: spans of frames, each with a label."""

    spans: np.ndarray
    """Rows of (start, stop)."""
    texts: Sequence[str]
    default: str = ""
    """For frames in no span. Empty text is no label."""

    def of(self, first_frame: int, count: int) -> np.ndarray:
        """The label of each of these frames. One that several spans cover has them all, as `a + b`."""
        found, texts = np.full(count, "", object), np.array(self.texts, object)
        for text in sorted(set(self.texts) - {""}):
            starts, stops = (self.spans[texts == text] - first_frame).clip(0, count).T
            edges = np.bincount(starts, minlength=count + 1) - np.bincount(stops, minlength=count + 1)
            inside = edges.cumsum()[:-1] > 0
            found[inside] = np.where(found[inside] == "", text, found[inside] + f" + {text}")
        return np.where(found == "", self.default, found)


def read(path: Path, fps: float) -> dict[str, Labels]:
    """The file's labels by column. It has a row for each frame, or one for each bout."""
    with naming(path):
        rows = delimited.rows(path, lambda cells: bool(_bout_columns(cells) or _frame_column(cells)), _WANTED)
        header = [" ".join(cell.split()) for cell in next(rows)[1]]
        require(len(header) <= MOST_COLUMNS, f"it has over {MOST_COLUMNS} columns")
        named = [names.fold(name) for name in header if name]
        require(len(set(named)) == len(named), "two columns have one name")
        filled = (_filled(row, len(header)) for row in rows)
        found = _bouts(header, filled, fps) if _bout_columns(header) else _frames(header, filled)
        usable = {name: x for name, x in found.items() if 0 < len(set(x.texts) - {""}) <= MOST_LABELS}
        require(usable, f"it has no column with from 1 to {MOST_LABELS} different labels")
        if unused := [name for name in found if name not in usable]:
            log.info("%s: these columns are not taken for labels: %s", path, ", ".join(unused))
        return usable


def check_overlap(columns: Mapping[str, Labels], cleaned: Cleaned) -> None:
    """Refuses labels that miss the tracks altogether, and warns of those that reach past their end."""
    spans, first = next(iter(columns.values())).spans, cleaned.first_frame
    name, last = cleaned.recording.name, first + len(cleaned.seen) - 1
    ranges = f"frames {spans.min()} to {spans.max() - 1}, but the tracks of {name} have {first} to {last}"
    require(np.any((spans[:, 0] <= last) & (spans[:, 1] > first)), f"it labels {ranges}")
    if spans.max() - 1 > last:
        log.warning("there are labels for %s; check that both count frames from 0", ranges)


def _filled(row: delimited.Row, width: int) -> delimited.Row:
    line, cells = row
    require(not "".join(cells[width:]).strip(), f"line {line} has more cells than the header")
    return line, cells + [""] * (width - len(cells))


def _places(header: list[str], wanted: Sequence[str]) -> list[int]:
    """The first column that has one of the names, if any has."""
    return [i for i, name in enumerate(header) if key(name) in wanted][:1]


def _frame_column(header: list[str]) -> list[int]:
    return _places(header, _FRAME) * (sum(map(bool, header)) > 1)


def _bout_columns(header: list[str]) -> tuple[str, list[int]] | None:
    """The unit, and the columns of the start, the stop and the label."""
    for unit, edges in _EDGES.items():
        if len(columns := [i for wanted in (*edges, _BEHAVIOUR) for i in _places(header, wanted)]) == 3:
            return unit, columns
    return None


def _frames(header: list[str], rows: Iterable[delimited.Row]) -> dict[str, Labels]:
    (column,), numbers, lines = _frame_column(header), delimited.Numbers(), dict[int, int]()
    texts: dict[int, list[str]] = {
        i: [] for i, name in enumerate(header) if i != column and not _NOT_LABELS.fullmatch(key(name))
    }
    for line, cells in rows:
        frame = _frame(numbers, line, cells[column])
        require(
            lines.setdefault(frame, line) == line, f"lines {lines[frame]} and {line} are both frame {frame}"
        )
        for i, own in texts.items():
            own.append(_label(cells[i]))
    spans = np.array(list(lines), np.int64)[:, None] + [0, 1]
    return {names.fold(header[i]): Labels(spans, own) for i, own in texts.items()}


def _bouts(header: list[str], rows: Iterable[delimited.Row], fps: float) -> dict[str, Labels]:
    unit, (start, stop, label) = _bout_columns(header) or ("", [])
    numbers, spans, texts = delimited.Numbers(), [], []
    for line, cells in rows:
        if unit == "frames":
            first, last = (_frame(numbers, line, cells[i]) for i in (start, stop))
            end = last + 1
        else:
            times = numbers(line, [cells[start], cells[stop]])
            require(
                all(0 <= time < 1e9 for time in times), f"line {line} needs a start and a stop in seconds"
            )
            first, last = (round(time * fps) for time in times)
            end = max(last, first + 1)
        require(first <= last, f"line {line} stops before it starts")
        spans.append((first, end))
        texts.append(_label(cells[label]))
    require(texts[-1:] not in (["total"], ["sum"]), "its last row is a spreadsheet's total; remove it")
    return {"label": Labels(np.array(spans, np.int64).reshape(-1, 2), texts, OTHER)}


def _frame(numbers: delimited.Numbers, line: int, text: str) -> int:
    (value,) = numbers(line, [text])
    require(
        0 <= value < 1e12
        and value == math.floor(value)
        and not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text.strip()),
        f"line {line} has {text[:40]!r} where a frame's number should be, with no thousands separator",
    )
    return int(value)


@functools.lru_cache(4 * MOST_LABELS)
def _label(cell: str) -> str:
    """Without differences of case, spacing or a final full stop, and with 1.0 as 1."""
    text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", "".join(filter(str.isprintable, names.fold(cell)))).rstrip(".")
    return "" if text in _MISSING else text
