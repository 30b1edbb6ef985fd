"""Which files to read, what each is called, and what is known about it."""

import dataclasses
import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ganjax.data import arrays
from ganjax.gmvae.pose import names, sheet
from ganjax.io import delimited, files, tracks
from ganjax.io.tracks import Tracks
from ganjax.types import PathLike, naming, require

SUFFIXES = (*tracks.SUFFIXES, *arrays.SUFFIXES)
Search = Callable[[Path, Collection[str]], list[Path]]


@dataclasses.dataclass(frozen=True)
class Recording:
    path: Path
    name: str
    """Distinct among a job's recordings."""
    fps: float
    animal: str
    """The subject. Recordings that share one are one sample when groups are compared."""
    group: str = ""

    def read(self) -> Tracks:
        if self.path.suffix.lower() not in arrays.SUFFIXES:
            return tracks.read(self.path)
        found = arrays.open(self.path)
        given = {
            k: list(map(str, found.pop(k).flat))
            for k in ("parts", "animals")
            if k in found and len(found) > 1
        }
        with naming(self.path):
            require(len(found) == 1 or "tracks" in found, "it must hold one array, or one named tracks")
            return tracks.from_array(found.get("tracks", next(iter(found.values()))), **given)


def find(
    inputs: Sequence[PathLike],
    fps: float | None,
    metadata: PathLike | None,
    search: Search = files.find,
    others: Collection[Path] = (),
) -> list[Recording]:
    """The recordings among these files and folders. The `others` are known to hold something else."""
    require(
        fps is not None or metadata, "give the frame rate with --fps, or each recording's with --metadata"
    )
    if fps is not None:
        _check_rate(fps, "fps")
    table = files.fetch(metadata) if metadata else None
    paths = _files([files.fetch(path) for path in inputs], [*others, *filter(None, [table])], search)
    found, subjects = [], dict[Path, str]()
    for path, name in zip(paths, names.distinct(paths), strict=True):
        found.append(Recording(path, name, fps or 0, animal=subjects.setdefault(names.source(path), name)))
    if table is None:
        return found
    with naming(table):
        rows, numbers = sheet.match(paths, sheet.read(table), SUFFIXES), delimited.Numbers()
        sheet.check_spelling(rows)
        return [
            dataclasses.replace(
                one, fps=_rate(row, numbers, fps), animal=row.animal or one.animal, group=row.group
            )
            for one, row in zip(found, rows, strict=True)
        ]


def _rate(row: sheet.Row, numbers: delimited.Numbers, default: float | None) -> float:
    text = re.sub(r"(?i)\s*(fps|hz)$", "", row.fps)
    (rate,) = numbers(row.line, [text])
    require(
        not re.fullmatch(r"[1-9][.,]\d{3}", text),
        f"the fps {text} on line {row.line} could be {rate:g} or {1000 * rate:g}; write one of those",
    )
    require(
        default or not math.isnan(rate), f"line {row.line} gives no fps for {row.file}; add it, or give --fps"
    )
    rate = default if default and math.isnan(rate) else rate
    _check_rate(rate, f"the fps on line {row.line}")
    return rate


def _check_rate(fps: float, what: str) -> None:
    require(0.5 <= fps <= 10_000, f"{what} must be from 0.5 to 10000, not {fps:g}")


def _files(inputs: list[Path], others: list[Path], search: Search) -> list[Path]:
    paths = []
    for given in inputs:
        found = search(given, SUFFIXES) if given.is_dir() else [given]
        require(found, f"{given} holds no {', '.join(SUFFIXES)} files")
        paths += found
    once = {path.resolve(): path for path in paths}
    for path in others:
        once.pop(path.resolve(), None)
    require(once, "there are no files of tracks to read")
    return names.without_copies(list(once.values()))
