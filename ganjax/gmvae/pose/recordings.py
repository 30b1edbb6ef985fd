"""Which files to read, what each is called, and what is known about it."""

import collections
import dataclasses
import logging
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PureWindowsPath

from ganjax.data import arrays
from ganjax.io import delimited, files, tracks
from ganjax.io.tracks import Tracks, key
from ganjax.types import PathLike, listing, naming, require

SUFFIXES = (*tracks.HDF5, *tracks.TEXT, *arrays.SUFFIXES)
_COLUMNS = {
    "file": ("file", "filename", "recording", "path", "video", "tracks", "name"),
    "fps": ("fps", "framerate", "framespersecond"),
    "group": ("group", "condition", "treatment", "genotype"),
    "animal": ("animal", "animalid", "subject"),
}
Search = Callable[[Path, Collection[str]], list[Path]]
log = logging.getLogger(__name__)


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
        names = {
            k: list(map(str, found.pop(k).flat))
            for k in ("parts", "animals")
            if k in found and len(found) > 1
        }
        with naming(self.path):
            require(len(found) == 1 or "tracks" in found, "it must hold one array, or one named tracks")
            return tracks.from_array(found.get("tracks", next(iter(found.values()))), **names)


def find(
    inputs: Sequence[PathLike], fps: float | None, metadata: PathLike | None, search: Search = files.find
) -> list[Recording]:
    """The recordings among these files and folders."""
    require(
        fps is not None or metadata, "give the frame rate with --fps, or each recording's with --metadata"
    )
    if fps is not None:
        _check_rate(fps, "fps")
    sheet = Path(metadata).expanduser() if metadata else None
    paths = _files([Path(path).expanduser() for path in inputs], sheet, search)
    names = _distinct_names(paths)
    if sheet is None:
        return [Recording(path, name, fps or 0, name) for path, name in zip(paths, names, strict=True)]
    with naming(sheet):
        rows = _match(paths, _read_metadata(sheet))
        numbers, found = delimited.Numbers(), []
        for path, name, (line, row) in zip(paths, names, rows, strict=True):
            text = re.sub(r"(?i)\s*(fps|hz)$", "", row.get("fps", ""))
            (rate,) = numbers(line, [text])
            require(
                not re.fullmatch(r"[1-9][.,]\d{3}", text),
                f"the fps {text} on line {line} could be {rate:g} or {1000 * rate:g}; write one of those",
            )
            require(
                fps or not math.isnan(rate),
                f"line {line} gives no fps for {path.name}; add it, or give --fps",
            )
            rate = fps if fps and math.isnan(rate) else rate
            _check_rate(rate, f"the fps on line {line}")
            found.append(Recording(path, name, rate, row.get("animal") or name, row.get("group", "")))
        for field in ("group", "animal"):
            _check_spelling(field, {row.get(field, "") for _, row in rows})
        return found


def _check_rate(fps: float, what: str) -> None:
    require(0.5 <= fps <= 10_000, f"{what} must be from 0.5 to 10000, not {fps:g}")


def _check_spelling(field: str, names: Collection[str]) -> None:
    seen: dict[str, str] = {}
    for name in sorted(names):
        other = seen.setdefault("".join(filter(str.isprintable, _fold(name))).rstrip("."), name)
        require(other == name, f"it has both the {field} {other!r} and {name!r}; spell them alike, or apart")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _files(inputs: list[Path], sheet: Path | None, search: Search) -> list[Path]:
    paths = []
    for given in inputs:
        if not given.is_dir():
            paths.append(given)
            continue
        found = search(given, SUFFIXES)
        # Trackers write each recording both as HDF5 and as text, and it must not count twice.
        binary = {path.with_suffix("") for path in found if path.suffix.lower() in tracks.HDF5}
        twins = {
            path for path in found if path.suffix.lower() in tracks.TEXT and path.with_suffix("") in binary
        }
        if twins:
            log.info("%s: %d CSV file(s) are read from the HDF5 file of the same name", given, len(twins))
        require(found, f"{given} holds no {', '.join(SUFFIXES)} files")
        paths += [path for path in found if path not in twins]
    once = {path.resolve(): path for path in paths}
    once.pop(sheet.resolve() if sheet else Path(), None)
    require(once, "there are no files of tracks to read")
    return list(once.values())


def _distinct_names(paths: list[Path]) -> list[str]:
    """Stems; where two are alike, with the suffix or the folder, or failing that a number."""
    forms = [(p.stem, f"{p.stem}_{p.suffix[1:]}", f"{p.absolute().parent.name}_{p.stem}") for p in paths]
    counts = collections.Counter(["summary", *(_fold(form) for choices in forms for form in choices)])
    names = []
    for number, choices in enumerate(forms, 1):
        name = next((form for form in choices if counts[_fold(form)] == 1), None)
        while name is None or (name not in choices and _fold(name) in counts):
            name = f"{name or choices[0]}_{number}"
        counts[_fold(name)] += 1
        names.append(name)
    return names


def _read_metadata(path: Path) -> list[tuple[int, dict[str, str]]]:
    def places(cells: list[str]) -> dict[str, int]:
        keys = [key(re.sub(r"\(.*\)", "", cell)) for cell in cells]
        found = {field: [keys.index(k) for k in names if k in keys] for field, names in _COLUMNS.items()}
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
        found.append((line, {field: texts[i] for field, i in columns.items()}))
    return found


def _match(paths: list[Path], rows: list[tuple[int, dict[str, str]]]) -> list[tuple[int, dict[str, str]]]:
    """Each file's row: the one that gives the most of its path, or else its stem, or its video's."""
    index = collections.defaultdict(list)
    for row in rows:
        named = PureWindowsPath(_fold(row[1]["file"]))  # which takes both kinds of slash
        parts = tuple(part for part in named.parts if part not in (named.anchor, ".."))
        for n in range(len(parts)):
            whole = n == 0  # a row that is a path from elsewhere serves only when none fits as a whole
            index[whole, *parts[n:]].append(row)
            if named.suffix in (*SUFFIXES, ".mp4", ".avi", ".mov", ".mkv"):
                index[whole, *parts[n:-1], named.stem].append(row)
    found, missing = [], []
    for path in paths:
        *folders, _ = (" ".join(_fold(part).split()) for part in path.absolute().parts)
        video = re.split(r"DLC_|DeepCut_|\.analysis$", path.stem)[0]
        names = [" ".join(_fold(name).split()) for name in (path.name, path.stem, video)]
        keys = [(w, *folders[n:], x) for w in (True, False) for n in range(len(folders) + 1) for x in names]
        matches = next((index[k] for k in keys if k in index), [])
        differing = {str(sorted({**row, "file": ""}.items())) for _, row in matches}
        require(
            len(differing) < 2,
            f"lines {' and '.join(str(line) for line, _ in matches)} disagree on {path.name}",
        )
        found += matches[:1]
        missing += [] if matches else [path]
    require(not missing, listing("it has no row for", missing))
    return found
