"""Google Cloud Storage, through the client of `etils.epath` that Orbax uses too.

A key is `bucket/name`. Nothing is imported for a bucket until one is used, and every failure is an `OSError`.
"""

import contextlib
import functools
import os
import posixpath
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_THREADS = 32
_RUN_MARKS = ("config.json", "metrics.jsonl")


@functools.cache
def _client() -> Any:
    os.environ.setdefault("EPATH_USE_TF", "0")  # or epath imports TensorFlow wherever that is installed
    from etils.epath import backend

    client = backend.fsspec_backend.fs("gs://")
    client.dircache.use_listings_cache = False  # it would hide what other hosts write, from Orbax too
    client.invalidate_cache()
    return client


@contextlib.contextmanager
def _calling(key: str) -> Iterator[Any]:
    try:
        yield _client()
    except (FileNotFoundError, FileExistsError):
        raise
    except Exception as error:  # those of HTTP, of credentials and of gcsfs share no class
        raise OSError(f"gs://{key}: {' '.join(str(error).split())[:300]}") from error


def path(key: str) -> Path:
    """An `epath.Path`, which has the common methods of a `Path`."""
    with _calling(key):
        from etils import epath

        found: Any = epath.Path(f"gs://{key}")
        return found


def entries(key: str) -> dict[str, Any]:
    """The files and folders in a folder, by name. In a bucket, an empty folder and none are the same."""
    with contextlib.suppress(FileNotFoundError), _calling(key) as client:
        found = {x["name"].removeprefix(key).strip("/"): x for x in client.ls(key, detail=True)}
        return {name: entry for name, entry in found.items() if name}
    return {}


def entry(key: str) -> Any:
    """What `download` needs to know of a file. None if there is nothing of that name."""
    with contextlib.suppress(FileNotFoundError), _calling(key) as client:
        return client.info(key)
    return None


def read(key: str) -> bytes:
    with _calling(key) as client:
        return client.cat_file(key)


def upload(source: Path, key: str) -> None:
    """An object appears whole or not at all."""
    with _calling(key) as client:
        client.put_file(str(source), key)


def write(key: str, content: bytes, *, exclusive: bool = False) -> None:
    """An `exclusive` write raises `FileExistsError` if the object exists, so only one process succeeds."""
    try:
        with _calling(key) as client:
            client.pipe_file(key, content, mode="create" if exclusive else "overwrite")
    except FileNotFoundError:
        raise OSError(f"there is no bucket {key.partition('/')[0]}") from None


def check_writable(key: str) -> None:
    write(trial := f"{key}/.{secrets.token_hex(6)}.partial", b"")
    remove(trial)


def remove(key: str) -> None:
    with contextlib.suppress(FileNotFoundError), _calling(key) as client:
        client.rm_file(key)


def remove_folder(key: str) -> None:
    for name in _tree(key):
        remove(f"{key}/{name}")


def copy_folder(key: str, to: str) -> None:
    for name in _tree(key):
        with _calling(key) as client:
            client.cp_file(f"{key}/{name}", f"{to}/{name}")


def download(entry: Mapping[str, Any] | None, copy: Path) -> None:
    """Makes `copy` hold what the entry's file does. If there is no such file, any copy is removed."""
    if entry is None or entry["type"] != "file":
        if copy.is_file():
            copy.unlink(missing_ok=True)
        return
    changed = round(entry["mtime"].timestamp() * 1e6) * 1000  # a copy carries its object's time
    if copy.is_file() and copy.stat().st_mtime_ns == changed:
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=copy.parent) as folder:
        temporary = Path(folder, "file")
        with _calling(entry["name"]) as client:
            # Several requests could each get a part of another version, as when a run refreshes its model.
            client.get_file(entry["name"], str(temporary), concurrency=1)
        os.utime(temporary, ns=(changed, changed))
        temporary.replace(copy)


def download_folder(key: str, copy: Path) -> None:
    """Makes `copy` hold the folder's files and no others. Run folders within it are not downloaded."""
    from tqdm.contrib.concurrent import thread_map

    # What another process adds while the bucket is being listed is not out of date.
    earlier = [Path(root, name) for root, _, names in os.walk(copy) for name in names]
    found = _tree(key)
    for path in earlier:
        if (name := path.relative_to(copy).as_posix()) not in found and ".partial" not in name:
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (copy / parent).rmdir()
    folders = set(map(posixpath.dirname, found))
    runs = tuple(f"{x}/" for x in folders if all(f"{x}/{mark}" in found for mark in _RUN_MARKS))
    wanted = [name for name in found if not name.startswith(runs)]
    bar = {"desc": f"gs://{key}", "unit": "file", "delay": 2, "leave": False}
    thread_map(lambda name: download(found[name], copy / name), wanted, max_workers=_THREADS, **bar)


def _tree(key: str) -> dict[str, Any]:
    """The files at any depth, by their relative paths. Names that no file can have are left out."""
    with contextlib.suppress(FileNotFoundError), _calling(key) as client:
        found = {name[len(key) + 1 :]: x for name, x in client.find(key, detail=True).items()}
        return {name: x for name, x in found.items() if not {"", ".", ".."} & set(name.split("/"))}
    return {}
