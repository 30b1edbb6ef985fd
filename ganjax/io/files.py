"""Finding input files, and writing output files whole or not at all."""

import collections
import contextlib
import json
import os
import re
import secrets
import time
import urllib.parse
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ganjax.io import records
from ganjax.types import PathLike, UserError, require

RUN_CONFIG = "config.json"
_PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial")


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Names the path, if the system refuses a write in this block."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def atomic(path: PathLike, *, durable: bool = True, suffix: str | None = None) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` if the block succeeds.

    A `durable` file is on the disk first, so that it also survives a power cut.
    """
    path = path if isinstance(path, Path) else Path(path)
    if _PARTIAL.match(path.name):  # the caller's own block will give it its name
        with writing(path):
            yield path
        return
    temporary = path.with_name(f".{secrets.token_hex(6)}.partial{suffix or path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if durable:
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def remove_abandoned(folder: Path) -> None:
    """Removes what `atomic` left in a folder when it was killed. A file in use is never an hour old."""
    with contextlib.suppress(OSError):
        for path in folder.glob(".*"):
            if _PARTIAL.match(path.name) and path.stat().st_mtime < time.time() - 3600:
                path.unlink()


def cache(name: str) -> Path:
    """The folder for one kind of thing that can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ganjax" / name


def write(path: PathLike, content: bytes) -> None:
    """Writes a file atomically."""
    with atomic(path) as temporary:
        temporary.write_bytes(content)


class Found(NamedTuple):
    paths: list[Path]
    passed_over: collections.Counter[str]
    """How many were left out, by what they are."""


def search(folder: Path, suffixes: Collection[str], outside: Path | None = None) -> Found:
    """The files at any depth below `folder` with one of the lower-case `suffixes`, in order.

    Hidden files and folders, run folders and the folder `outside` are left out. Links are followed, each
    folder once. Files that ganjax wrote are left out too, unless there are no others: a folder of results
    can be the input of the next job.
    """

    def fail(error: OSError) -> None:
        raise UserError(f"cannot list {error.filename}: {error.strerror}")

    found, results = Found([], collections.Counter()), {}
    seen = {folder.resolve(), *([outside.resolve()] if outside else [])}
    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        here, visible, folders[:] = Path(root), sorted(filter(_is_visible, folders)), []
        if here != folder and RUN_CONFIG in names and run_stages(here) is not None:
            found.passed_over["run folder(s)"] += 1
            continue
        for name in visible:
            if (real := (here / name).resolve()) not in seen:
                seen.add(real)
                folders.append(name)
        record = records.Record(here) if records.NAME in names else None
        for name in filter(_is_visible, names):
            if Path(name).suffix.lower() not in suffixes:
                found.passed_over["file(s) of other types"] += 1
            elif record and (entry := record.entry(name)):
                results[here / name] = entry
            else:
                found.paths.append(here / name)
    if not found.paths:
        real_paths = set(map(os.path.realpath, results))
        for path, entry in list(results.items()):
            if not any(os.path.realpath(path.parent / source) in real_paths for source in entry.sources):
                found.paths.append(path)
                del results[path]
    found.passed_over["earlier result(s) of ganjax"] = len(results)
    return Found(sorted(found.paths), +found.passed_over)


def find(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The paths that `search` finds."""
    return search(folder, suffixes).paths


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def run_stages(folder: Path) -> list[str] | None:
    """The names of a run folder's stages, and None for any other folder."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        fields = json.loads((folder / RUN_CONFIG).read_bytes())
        return list(fields["horizons"]) if "data_fingerprint" in fields else None
    return None


def locate(spec: PathLike) -> Path:
    """The local file that `spec` names: a path, or `hf://owner/repo[@revision]/file`, downloaded once."""
    spec = os.fspath(spec)
    if not spec.startswith("hf://"):
        require(Path(spec).expanduser().is_file(), f"{spec}: no such file")
        return Path(spec).expanduser()
    from huggingface_hub import hf_hub_download

    parts = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?/(.+)", spec)
    if not parts:
        raise UserError(f"{spec}: expected hf://owner/repo/file or hf://owner/repo@revision/file")
    repository, revision, name = parts.groups()
    try:
        return Path(hf_hub_download(repository, name, revision=revision and urllib.parse.unquote(revision)))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise UserError(f"{spec} could not be downloaded: {str(error).strip().splitlines()[0]}") from error
