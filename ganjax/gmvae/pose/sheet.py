"""A lab's table of its recordings, and which row is whose."""

import collections
import itertools
import logging
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ganjax.gmvae.pose import names
from ganjax.io import delimited, tracks
from ganjax.io.tracks import key
from ganjax.types import listing, require

_COLUMNS = {
    "file": ("file", "filename", "recording", "path", "video", "tracks", "name"),
    "fps": ("fps", "framerate", "framespersecond"),
    "group": ("group", "condition", "treatment", "genotype"),
    "animal": ("animal", "animalid", "subject"),
}
log = logging.getLogger(__name__)


class Row(NamedTuple):
    line: int
    file: str
    fps: str = ""
    group: str = ""
    animal: str = ""

    @property
    def path(self) -> PureWindowsPath:
        return PureWindowsPath(names.fold(self.file))  # which takes both kinds of slash

    @property
    def folders(self) -> list[str]:
        return [part for part in self.path.parts[:-1] if part not in (self.path.anchor, "..")]


def read(path: Path) -> list[Row]:
    def places(cells: list[str]) -> dict[str, int]:
        keys = [key(re.sub(r"\(.*\)", "", cell)) for cell in cells]
        found = {field: [keys.index(k) for k in wanted if k in keys] for field, wanted in _COLUMNS.items()}
        return {field: columns[0] for field, columns in found.items() if columns}

    wanted = "a column `file` and at least one of `fps`, `group` and `animal`"
    rows = delimited.rows(path, lambda cells: "file" in places(cells) and len(places(cells)) > 1, wanted)
    header = next(rows)[1]
    columns, found = places(header), []
    unused = [name.strip() for i, name in enumerate(header) if name.strip() and i not in columns.values()]
    require(
        not set(map(key, unused)) & {key(header[i]) for i in columns.values()}, "two columns have one name"
    )
    if unused:
        log.info("%s: these columns are not used: %s", path, ", ".join(unused))
    for line, cells in rows:
        require(not "".join(cells[len(header) :]).strip(), f"line {line} has more cells than the header")
        texts = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells] + [""] * len(header)
        found.append(Row(line, **{field: texts[i] for field, i in columns.items()}))
    return found


def match(paths: Sequence[Path], rows: Sequence[Row], suffixes: Collection[str]) -> list[Row]:
    """Each file's row: the one that gives the most of its path. A row is for one video only."""
    by_name = collections.defaultdict(list)
    for row in rows:
        named = row.path.suffix in suffixes or re.fullmatch(names.VIDEO, row.path.suffix)
        stem = row.path.stem if named else row.path.name
        plain = names.plain_stem(stem)
        for name in {row.path.name, row.path.name.replace(stem, plain, 1), stem, plain}:
            by_name[name].append(row)
    # Data moves between machines, so the start that all absolute paths share says nothing.
    levels = zip(*(row.folders for row in rows if row.path.anchor), strict=False)
    moved = sum(itertools.takewhile(bool, (len(set(level)) == 1 for level in levels)))

    best: dict[Path, tuple[tuple[int, int], Row]] = {}
    near: dict[Path, Row] = {}
    for path in paths:
        spellings = map(
            names.fold, (path.name, path.stem, names.plain_stem(path.stem), names.video_stem(path.stem))
        )
        fits = []
        for rank, name in enumerate(spellings):
            for row in by_name[name]:
                near.setdefault(path, row)
                if (shared := _shared_folders(row, path, moved)) is not None:
                    fits.append(((shared, -rank), row))
        if fits:
            best[path] = max(fits)
            equal = [row for fit, row in fits if fit == best[path][0]]
            require(
                len({row._replace(line=0, file="") for row in equal}) < 2,
                f"lines {' and '.join(str(row.line) for row in equal)} disagree on {path.name}",
            )

    claims = collections.defaultdict(list)
    for path, (fit, row) in best.items():
        claims[row].append((fit, path))
    for row, claimants in claims.items():
        closest = max(fit for fit, _ in claimants)
        owners = {names.source(path): path for fit, path in claimants if fit == closest}
        require(
            len(owners) == 1,
            listing(f"line {row.line} fits all of these; give each a row, with its folder", owners.values()),
        )
        for _, path in claimants:
            if names.source(path) not in owners:
                del best[path]
    missing = [
        f"{path} (line {near[path].line} is for {near[path].file})" if path in near else path
        for path in paths
        if path not in best
    ]
    require(not missing, listing("it has no row for", missing))
    return [best[path][1] for path in paths]


def _shared_folders(row: Row, path: Path, moved: int) -> int | None:
    """How many of the file's nearest folders the row gives, or None if it is for a file in another."""
    own = map(names.fold, reversed(Path(os.path.normpath(path.absolute())).parts[:-1]))
    shared = sum(itertools.takewhile(bool, map(str.__eq__, reversed(row.folders), own)))
    named = Path(row.file)
    if named.is_absolute() and named.suffix.lower() in tracks.SUFFIXES and os.path.isfile(named):  # noqa: PTH113
        return len(row.folders) if named.parent.resolve() == path.parent.resolve() else None
    return shared if shared >= len(row.folders) - (moved if row.path.anchor else 0) else None


def check_spelling(rows: Sequence[Row]) -> None:
    """Refuses groups, or animals, whose names differ by so little that they may be meant as one."""
    for field in ("group", "animal"):
        seen: dict[str, str] = {}
        for name in sorted({getattr(row, field) for row in rows}):
            other = seen.setdefault("".join(filter(str.isprintable, names.fold(name))).rstrip("."), name)
            require(
                other == name, f"it has both the {field} {other!r} and {name!r}; spell them alike, or apart"
            )
