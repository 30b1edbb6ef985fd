"""Finding input files, and writing output files whole or not at all, on a disk or in a bucket.

Readers and writers need real files, so `gs://bucket/name` stands for its copy in the cache. `fetch` brings a
copy up to date, and what `atomic` writes there or `remove` takes away changes in the bucket first.
"""

import collections
import contextlib
import json
import os
import re
import secrets
import shutil
import time
import urllib.parse
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ganjax.io import buckets, records
from ganjax.types import PathLike, UserError, require

RUN_CONFIG = "config.json"
_PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial")
_ADDRESS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)  # a Path keeps one slash of the two


def local(spec: PathLike) -> Path:
    """The path on this machine that a user's path or `gs://` address stands for. Nothing is downloaded."""
    return copy_of(spec) or Path(spec).expanduser()


def copy_of(spec: PathLike) -> Path | None:
    """Where the copy of a `gs://` address goes, and None for a path. Any other scheme is refused."""
    if not (address := _ADDRESS.match(os.fspath(spec))):
        return None
    scheme, key = address.groups()
    require(
        scheme == "gs",
        f"{scheme}://{key}: {scheme}:// is not supported here; give a local path or a gs:// address",
    )
    bucket, *parts = key.split("/")
    require(re.fullmatch(r"[a-z0-9][\w.-]*", bucket) and ".." not in parts, f"gs://{key} is not in a bucket")
    (copies := _copies()).mkdir(0o700, parents=True, exist_ok=True)  # a bucket's files may be private
    return copies / key


def fetch(spec: PathLike, *, folder: bool = True) -> Path:
    """`local`, for something to read: a file in a bucket is downloaded, unless its copy is up to date.

    Args:
        folder: Whether a folder of that name is downloaded too.
    """
    path = local(spec)
    if key := bucket_key(path):
        entry = buckets.entry(key)
        is_file = entry is not None and entry["type"] == "file"
        if path.is_dir() and (is_file or (folder and entry is None)):
            shutil.rmtree(path)
        buckets.download(entry, path)
        if folder and entry and not is_file:
            buckets.download_folder(key, path)
    return path


def bucket_key(path: Path) -> str | None:
    """`bucket/name` for a copy of something in a bucket, and None for any other path."""
    if "gs" in path.parts and (copies := _copies()) in path.parents:
        return path.relative_to(copies).as_posix()
    return None


def stored(path: Path) -> Path:
    """The path itself, or for a copy its original as an `epath.Path`, which tells what is there now."""
    return buckets.path(key) if (key := bucket_key(path)) else path


def names(folder: Path) -> list[str]:
    """Those of the files and folders in a folder."""
    return list(buckets.entries(key)) if (key := bucket_key(folder)) else [x.name for x in folder.iterdir()]


def shown(text: object) -> str:
    """A path or a message, with a bucket's address in place of each copy."""
    text = re.sub(r"(?<![^\s'\"(])gs:/(?!/)", "gs://", str(text))
    return text.replace(f"{_copies()}/", "gs://") if "/gs/" in text else text


def _copies() -> Path:
    return cache("buckets").resolve() / "gs"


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
    path = copy_of(path) or (path if isinstance(path, Path) else Path(path))
    if _PARTIAL.match(path.name):  # the caller's own block will give it its name
        with writing(path):
            yield path
        return
    temporary = path.with_name(f".{secrets.token_hex(6)}.partial{suffix or path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if key := bucket_key(path):
                buckets.upload(temporary, key)
            elif durable:
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def remove(path: Path) -> None:
    """Removes a file, if there is one."""
    if key := bucket_key(path):
        buckets.remove(key)
    path.unlink(missing_ok=True)


def remove_folder(folder: Path) -> None:
    """Removes a folder with all that it holds, as far as it can."""
    if key := bucket_key(folder):
        buckets.remove_folder(key)
    shutil.rmtree(folder, ignore_errors=True)


def move_folder(folder: Path, to: Path) -> None:
    """Gives a folder a new name on the same disk or in the same bucket."""
    if key := bucket_key(folder):
        buckets.copy_folder(key, str(bucket_key(to)))
        remove_folder(folder)
    else:
        to.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(to)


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
    for root, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        record = records.Record(Path(root)) if records.NAME in files or records.FOLDER in folders else None
        here, visible, folders[:] = Path(root), sorted(filter(_is_visible, folders)), []
        if here != folder and RUN_CONFIG in files and run_stages(here) is not None:
            found.passed_over["run folder(s)"] += 1
            continue
        for name in visible:
            if (real := (here / name).resolve()) not in seen:
                seen.add(real)
                folders.append(name)
        for name in filter(_is_visible, files):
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
        key = bucket_key(folder)
        fields = json.loads(
            buckets.read(f"{key}/{RUN_CONFIG}") if key else (folder / RUN_CONFIG).read_bytes()
        )
        return list(fields["horizons"]) if "data_fingerprint" in fields else None
    return None


def locate(spec: PathLike) -> Path:
    """The local file that `spec` names: a path, a `gs://` address, or `hf://owner/repo[@revision]/file`."""
    spec = os.fspath(spec)
    if not spec.startswith("hf://"):
        require((path := fetch(spec, folder=False)).is_file(), f"{spec}: no such file")
        return path
    from huggingface_hub import hf_hub_download

    parts = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?/(.+)", spec)
    if not parts:
        raise UserError(f"{spec}: expected hf://owner/repo/file or hf://owner/repo@revision/file")
    repository, revision, name = parts.groups()
    try:
        return Path(hf_hub_download(repository, name, revision=revision and urllib.parse.unquote(revision)))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise UserError(f"{spec} could not be downloaded: {str(error).strip().splitlines()[0]}") from error
