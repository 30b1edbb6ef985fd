"""Collections of pictures of any sizes: folders, array files and the embedded photos."""

import dataclasses
import importlib.resources
import mmap
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ganjax.data import arrays, datasets
from ganjax.data.source import THREADS, prefetch
from ganjax.io import files, images
from ganjax.nn.resize import bicubic
from ganjax.types import PathLike, UserError, listing, naming, require

EMBEDDED = "photos"
# CC0 or public domain, and part of scikit-image's wheel. Each has the height that it is used at: shrinking
# hides the blocks of the JPEG ones.
PHOTOS = {
    "astronaut.png": 512,
    "coffee.png": 400,
    "rocket.jpg": 320,
    "chelsea.png": 300,
    "hubble_deep_field.jpg": 256,
    "retina.jpg": 256,
}


@dataclasses.dataclass(frozen=True)
class Item:
    name: str
    """The path within its folder, or the index within its file."""
    pixels: np.ndarray
    """(height, width, channels): uint8 or uint16 for a photo, float32 with NaN in holes for a field."""
    checksum: int = 0
    """Of the stored bytes, since JPEG decoders differ from machine to machine."""


def photo(name: str) -> np.ndarray:
    """One of scikit-image's pictures, such as those in `PHOTOS`, at its full size."""
    return images.read(str(importlib.resources.files("skimage") / "data" / name)).pixels


def load(spec: PathLike, preferences: Sequence[datasets.Split] = ("train",)) -> list[Item]:
    """Every picture that `spec` names, without alpha. One error lists all the files that cannot be read.

    Pixels are decoded once into a temporary file and mapped, so a collection may be larger than memory.
    Of a catalogue data set, the first part among `preferences` that it has is taken.
    """
    path = Path(spec).expanduser()
    if datasets.is_built_in(spec, EMBEDDED):
        return list(_embedded())
    if datasets.is_catalogue(spec):
        return _spill(_from_catalogue(spec, preferences))
    require(path.exists(), f"{spec}: no such file or folder")
    if path.suffix.lower() in arrays.SUFFIXES and path.is_file():
        return _from_array_file(path)
    paths = files.find(path, images.SUFFIXES) if path.is_dir() else [path]
    require(paths, f"{spec} holds no pictures")
    return _spill(_from_files(path if path.is_dir() else path.parent, paths))


def _embedded() -> Iterator[Item]:
    for name, height in PHOTOS.items():
        pixels = photo(name)
        yield Item(name, bicubic(pixels, height, pixels.shape[1] * height // len(pixels)), height)


def _item(name: str, picture: images.Picture, checksum: int) -> Item:
    if picture.is_photo:
        return Item(name, picture.colour, checksum)
    values = picture.pixels.astype(np.float32)
    return Item(name, np.where(np.isfinite(values), values, np.nan), checksum)


def _from_files(folder: Path, paths: list[Path]) -> Iterator[Item]:
    def read(path: Path) -> Item | UserError:
        try:
            return _item(
                path.relative_to(folder).as_posix(), images.read(path), zlib.crc32(path.read_bytes())
            )
        except UserError as error:
            return error

    faults, results = [], prefetch(read, paths, ahead=THREADS, threads=THREADS)
    for result in tqdm(results, "reading", len(paths), leave=False, unit="file", delay=1):
        if isinstance(result, Item):
            yield result
        else:
            faults.append(result)
    require(not faults, listing("some files cannot be read", faults))


def _from_array_file(path: Path) -> list[Item]:
    """A stack is (count, height, width, channels); anything with fewer axes is one picture."""
    found = arrays.open(path)
    with naming(path):
        require(len(found) == 1 or "image" in found, f"none of its arrays, {list(found)}, is named image")
        array = found["image" if "image" in found else next(iter(found))]
        require(array.size, "it holds no pictures")
        items = (
            _item(f"[{i}]", images.from_array(pixels, alpha=False), zlib.crc32(pixels.tobytes()))
            for i, pixels in enumerate(array if array.ndim == 4 else [array])
        )
        mapped_already = array.dtype in (np.uint8, np.uint16) and array.shape[-1] in (1, 3)
        return list(items) if mapped_already else _spill(items)


def _from_catalogue(spec: PathLike, preferences: Sequence[datasets.Split]) -> Iterator[Item]:
    found = datasets.choose(datasets.open(spec), spec, preferences)
    for i in range(len(found)):
        picture = images.from_array(found.whole(i))
        yield _item(found.name(i), picture, zlib.crc32(f"{found.fingerprint} {i}".encode()))


def _spill(items: Iterator[Item]) -> list[Item]:
    with tempfile.TemporaryFile() as file:
        index = []
        for item in items:
            file.write(bytes(-file.tell() % 4))
            index.append((item.name, item.checksum, item.pixels.shape, item.pixels.dtype, file.tell()))
            file.write(item.pixels.tobytes())
        require(index, "the data holds no pictures")
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return [Item(name, np.ndarray(shape, dtype, mapped, at), crc) for name, crc, shape, dtype, at in index]
