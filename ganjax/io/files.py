"""Finding input files, and writing output files whole or not at all."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ganjax.types import PathLike, UserError, listing, require


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Names the path, if the system refuses a write in this block."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def atomic(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` if the block succeeds.

    A `durable` file is on the disk first, so that it also survives a power cut.
    """
    path = Path(path)
    temporary = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if durable:
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def check_outputs(outputs: Collection[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuses, before any work is done, outputs that are inputs or whose folders cannot be written in."""
    taken = set(map(_identity, inputs)) - {None}
    clashes = sorted(path for path in outputs if _identity(path) in taken)
    require(not clashes, listing("choose another output, since it would overwrite these inputs", clashes))
    for folder in {path.absolute().parent for path in outputs}:
        with writing(f"in {folder}"):
            tempfile.TemporaryFile(dir=next(filter(_identity, (folder, *folder.parents)))).close()


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for two names of one file, and None if there is none."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino


def cache(name: str) -> Path:
    """The folder for one kind of thing that can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ganjax" / name


def write(path: PathLike, content: bytes) -> None:
    """Writes a file atomically."""
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def find(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files at any depth below `folder` with one of the lower-case `suffixes`, in order.

    Hidden files and folders are skipped. Links are followed, each folder once.
    """

    def fail(error: OSError) -> None:
        raise UserError(f"cannot list {error.filename}: {error.strerror}")

    found, seen = [], {folder.resolve()}
    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        visible, folders[:] = sorted(name for name in folders if not name.startswith(".")), []
        for name in visible:
            if (real := Path(root, name).resolve()) not in seen:
                seen.add(real)
                folders.append(name)
        found += [
            Path(root, n) for n in names if not n.startswith(".") and Path(n).suffix.lower() in suffixes
        ]
    return sorted(found)


def locate(spec: PathLike) -> Path:
    """The local file that `spec` names: a path, or `hf://owner/repo/file`, downloaded once and cached."""
    spec = os.fspath(spec)
    if not spec.startswith("hf://"):
        require(Path(spec).expanduser().is_file(), f"{spec}: no such file")
        return Path(spec).expanduser()
    from huggingface_hub import hf_hub_download

    parts = spec.removeprefix("hf://").split("/", 2)
    require(len(parts) == 3 and all(parts), f"{spec}: expected hf://owner/repo/file")
    try:
        return Path(hf_hub_download(f"{parts[0]}/{parts[1]}", parts[2]))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise UserError(f"{spec} could not be downloaded: {str(error).strip().splitlines()[0]}") from error
