"""What a SPEC names: the parts of a data set, as they are stored."""

import logging
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np

from ganjax.data import arrays
from ganjax.data.images import Images, OnDemand
from ganjax.io import cifar, files, images
from ganjax.types import PathLike, UserError, naming, require

T = TypeVar("T")
Split = Literal["train", "validation", "test"]
SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
"""The words that name each part in folders, files and archives."""
FOR_VALIDATION: tuple[Split, ...] = ("validation", "test", "train")
FOR_SCORING: tuple[Split, ...] = ("test", "validation", "train")

_IMAGENET = "follow the README of github.com/openai/distribution_augmentation to get imagenet{}-train.npy"
HOW_TO_OBTAIN = {
    "cifar": "download and unpack the Python or binary version from www.cs.toronto.edu/~kriz/cifar.html",
    "mnist": "prepare tfds:mnist, or save it as an .npz file with the arrays image and label",
    "imagenet32": _IMAGENET.format(32),
    "imagenet64": _IMAGENET.format(64),
}
_IMAGENET_ROWS, _IMAGENET_TRAIN_ROWS = 1_281_167, {32: 1_271_167, 64: 1_231_149}
_PICTURE_KEYS, _LABEL_KEYS = ("image", "images", "x", "data"), ("label", "labels", "y", "target")
log = logging.getLogger(__name__)


def open(spec: PathLike) -> dict[Split, Images]:
    """The data set's own parts. One that has none is all `train`."""
    name, path = os.fspath(spec), Path(spec).expanduser()
    if name.startswith("tfds:"):
        from ganjax.data import tfds

        found = {SPLITS[part]: x for part, x in tfds.open(name.removeprefix("tfds:"), SPLITS).items()}
    elif is_built_in(spec, "digits"):
        found = {"train": _digits()}
    elif not path.exists():
        hints = [how for known, how in HOW_TO_OBTAIN.items() if known in name.lower()]
        hint = f". To obtain it, {hints[0]}, and give its path as --data" if hints else ""
        raise UserError(f"{name}: no such file or folder{hint}")
    else:
        found = _from_folder(path) if path.is_dir() else _from_file(path)
    require(all(found.values()), f"{name} holds no pictures")
    classes = tuple(
        dict.fromkeys(c for part in SPLITS.values() if part in found for c in found[part].classes)
    )
    return {part: pictures.relabel(classes) for part, pictures in found.items()}


def choose(found: dict[Split, T], spec: PathLike, preferences: Sequence[Split]) -> T:
    """The first of these parts that the data set has."""
    names = [name for name in preferences if name in found]
    require(names, f"{spec} has no {preferences[0]} part")
    if len(found) > 1:
        log.info("%s: using its %s part", spec, names[0])
    return found[names[0]]


def is_built_in(spec: PathLike, name: str) -> bool:
    """Whether `spec` is this built-in name. A file or folder of that name comes first."""
    return os.fspath(spec) == name and not Path(name).exists()


def is_catalogue(spec: PathLike) -> bool:
    """Whether `spec` names a data set in a form of its own, and not plain pictures or a plain stack."""
    name, path = os.fspath(spec), Path(spec).expanduser()
    if not path.exists():
        return name.startswith("tfds:") or name == "digits" or any(k in name.lower() for k in HOW_TO_OBTAIN)
    return bool(_cifar_batches(path)) if path.is_dir() else bool(_imagenet_side(path))


def _digits() -> Images:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return _stack(np.rint(digits.images * 255 / 16).astype(np.uint8), digits.target)


def _from_folder(folder: Path) -> dict[Split, Images]:
    if batches := _cifar_batches(folder):
        return _cifar(batches)
    visible = sorted(p for p in folder.iterdir() if p.name[0] != "." and p.name != "__MACOSX")
    entries = [p for p in visible if p.is_dir() or p.suffix.lower() in (*images.SUFFIXES, ".npz")]
    parts = {_part_named(p.name if p.is_dir() else p.stem): p for p in entries}
    if "train" not in parts or None in parts or len(parts) < len(entries):
        return {"train": _pictures(folder)}
    if _imagenet_side(parts["train"]):
        return _from_file(parts["train"])
    return {part: _pictures(p) if p.is_dir() else _from_file(p)["train"] for part, p in parts.items() if part}


def _part_named(name: str) -> Split | None:
    return next((SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLITS), None)


def _pictures(folder: Path) -> Images:
    """Labels come from the first level of subfolders, if every picture is in one."""
    paths = files.find(folder, images.SUFFIXES)
    return _files(paths, [path.relative_to(folder).as_posix() for path in paths])


def _files(paths: list[Path], names: list[str]) -> Images:
    labelled = names and all("/" in name for name in names)
    labels, classes = _classes(np.array([n.partition("/")[0] for n in names])) if labelled else (None, ())
    sizes = np.array([path.stat().st_size for path in paths], np.int64)
    ends = b"".join(path.read_bytes()[-4096:] for path in paths[:: len(paths) // 64 + 1])
    fingerprint = _checksum(sizes, np.frombuffer(ends, np.uint8), labels)
    stored = OnDemand(lambda row: images.read(paths[row]))
    return Images(stored, np.arange(len(paths)), labels, classes, names, fingerprint)


def _cifar_batches(folder: Path) -> list[Path]:
    """Those in the folder, or else in the one that the download unpacks to."""
    for home in (folder, folder / "cifar-10-batches-bin", folder / "cifar-10-batches-py"):
        for suffix in (".bin", ""):
            paths = [
                home / f"{stem}{suffix}" for stem in (*(f"data_batch_{i}" for i in "12345"), "test_batch")
            ]
            if any(path.is_file() for path in paths):
                return paths
    return []


def _cifar(paths: list[Path]) -> dict[Split, Images]:
    missing = [path.name for path in paths if not path.is_file()]
    require(not missing, f"{paths[0].parent} lacks {', '.join(missing)}; {HOW_TO_OBTAIN['cifar']}")
    return {"train": _cifar_part(paths[:-1]), "test": _cifar_part(paths[-1:])}


def _cifar_part(paths: list[Path]) -> Images:
    pixels, labels = (np.concatenate(column) for column in zip(*map(cifar.read, paths), strict=True))
    return _stack(np.ascontiguousarray(pixels), labels, cifar.CLASSES)


def _from_file(path: Path) -> dict[Split, Images]:
    if re.fullmatch(r"(data_batch_\d|test_batch)(\.bin)?", path.name):
        return {"train": _cifar_part([path])}
    if path.suffix.lower() in images.SUFFIXES and path.suffix.lower() != ".npy":
        return {"train": _files([path], [path.name])}
    require(
        path.suffix.lower() in arrays.SUFFIXES,
        f"{path} is not a picture or an .npy or .npz file; if it is an archive, unpack it",
    )
    found = arrays.open(path)
    with naming(path):
        return _imagenet(path, *found.values()) if _imagenet_side(path) else _archive(found)


def _archive(found: dict[str, np.ndarray]) -> dict[Split, Images]:
    """Arrays go by names such as `image` and `label`, or `x_train` and `y_test`."""
    if len(found) == 1:
        return {"train": _stack(next(iter(found.values())))}
    pictures: dict[Split, np.ndarray] = {}
    labels: dict[Split, np.ndarray] = {}
    for name, array in found.items():
        role = "_".join(word for word in name.lower().split("_") if word not in SPLITS)
        if role in (*_PICTURE_KEYS, *_LABEL_KEYS):
            (pictures if role in _PICTURE_KEYS else labels)[_part_named(name) or "train"] = array
    require(pictures, f"none of its arrays, {list(found)}, is named image")
    return {part: _stack(array, labels.get(part)) for part, array in pictures.items()}


def _imagenet_side(path: Path) -> int | None:
    match = re.fullmatch(r"imagenet(32|64)\D.*npy", path.name.lower())
    return int(match[1]) if match else None


def _imagenet(path: Path, array: np.ndarray) -> dict[Split, Images]:
    """Flat rows are planes at 32 pixels and pixels at 64. The file called valid is the test set."""
    side = _imagenet_side(path) or 0
    require(
        array.size % (3 * side * side) == 0, f"its shape, {array.shape}, is not of {side}x{side} pictures"
    )
    if array.ndim != 4:
        array = array.reshape((-1, 3, side, side) if side == 32 else (-1, side, side, 3))
    whole, end = _stack(array), _IMAGENET_TRAIN_ROWS[side]
    parts: dict[Split, Images] = {"train": whole}
    if len(whole) == _IMAGENET_ROWS:
        parts = {"train": whole.take(slice(end)), "validation": whole.take(slice(end, None))}
    test = path.with_name(path.name.replace("train", "valid"))
    return parts | {"test": _from_file(test)["train"]} if test != path and test.exists() else parts


def _stack(array: np.ndarray, labels: np.ndarray | None = None, classes: tuple[str, ...] = ()) -> Images:
    require(array.dtype.kind in "buif", f"its values are {array.dtype}, not real numbers")
    if array.ndim == 3 and array.shape[2] > 4:
        array = array[..., None]
    require(
        array.ndim == 4, f"its shape is {array.shape}, where (count, height, width, channels) is expected"
    )
    if array.shape[1] <= 4 < array.shape[3]:
        array = array.transpose(0, 2, 3, 1)
    if labels is not None and not classes:
        require(
            labels.size == len(array), f"it has {len(array)} pictures, but labels of shape {labels.shape}"
        )
        labels, classes = _classes(labels.ravel())
    sample = array[:: array.nbytes // (8 << 20) + 1]
    fingerprint = _checksum(np.array(array.shape), sample, labels)
    return Images(array, np.arange(len(array)), labels, classes, fingerprint=fingerprint)


def _classes(values: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Labels from 0, and their names. Small whole numbers stay as they are."""
    if values.dtype.kind in "biuf" and np.isin(values, np.arange(100_000)).all():
        return values.astype(np.int32), tuple(map(str, range(int(values.max(initial=0)) + 1)))
    classes, labels = np.unique(values, return_inverse=True)
    return labels.astype(np.int32), tuple(map(str, classes.astype(str)))


def _checksum(*parts: np.ndarray | None) -> str:
    return f"{zlib.crc32(b''.join(part.tobytes() for part in parts if part is not None)):08x}"
