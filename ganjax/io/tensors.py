"""Named arrays from safetensors files and from PyTorch's zip and legacy files, without PyTorch."""

import dataclasses
import io
import math
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy

from ganjax.io import files, pickles
from ganjax.types import PathLike, UserError, require

MAX_BYTES = 8 << 30
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "Double": "f8",
    "Float": "f4",
    "Half": "f2",
    "BFloat16": ml_dtypes.bfloat16,
    "Long": "i8",
    "Int": "i4",
    "Short": "i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}


def read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """A file's arrays, with the keys of nested dicts joined by dots, and its metadata."""
    try:
        require(path.stat().st_size <= MAX_BYTES, f"it is over the limit of {MAX_BYTES >> 30} GiB")
        with path.open("rb") as file:
            start = file.read(9)
        if start[8:] == b"{":
            with safetensors.safe_open(path, "numpy") as opened:
                return {key: opened.get_tensor(key) for key in opened.keys()}, opened.metadata() or {}  # noqa: SIM118
        if start.startswith(b"PK"):
            return _read_zip(path), {}
        require(start.startswith(b"\x80"), f"it is neither safetensors nor PyTorch; it starts with {start!r}")
        return _read_legacy(path), {}
    except Exception as error:  # each layer reports damage with errors of its own
        raise UserError(f"{path} cannot be read as weights: {error}") from error


def write(path: PathLike, arrays: Mapping[str, Any], metadata: dict[str, str] | None = None) -> None:
    """Writes a safetensors file atomically."""
    require(Path(path).suffix == ".safetensors", f"{path}: the name must end in .safetensors")
    files.write(
        path, safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}, metadata)
    )


@dataclasses.dataclass(frozen=True)
class _Tensor:
    """A strided view of a storage that is read after the pickle."""

    storage: tuple[str, np.dtype]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def check(self) -> None:
        """Arithmetic on whatever else a pickle puts here could fill the memory."""
        numbers = (self.offset, *self.shape, *self.strides)
        require(
            len(numbers) < 100 and all(type(n) is int and 0 <= n < 2**63 for n in numbers), "it is damaged"
        )


def _unpickle(file: Any, dtypes: dict[str, np.dtype]) -> Any:
    """Reads the tree of tensors, noting each storage's type in `dtypes`."""

    def storage(key: tuple) -> tuple[str, np.dtype]:
        dtypes[key[2]] = np.dtype(_STORAGES[key[1]])
        return key[2], dtypes[key[2]]

    allowed: dict[str, Any] = {f"torch.{name}Storage": name for name in _STORAGES}
    allowed["torch._utils._rebuild_tensor"] = _Tensor
    allowed["torch._utils._rebuild_tensor_v2"] = lambda *args: _Tensor(*args[:4])
    allowed["torch._utils._rebuild_parameter"] = lambda tensor, *_: tensor
    return pickles.load(file, allowed, storage)


def _read_zip(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        index = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
        if index is None:
            raise UserError("it is a zip archive, but not one that torch.save wrote")
        require(
            sum(item.file_size for item in archive.infolist()) <= MAX_BYTES, "it unpacks past the size limit"
        )
        dtypes: dict[str, np.dtype] = {}
        tree = _unpickle(io.BytesIO(archive.read(index)), dtypes)
        return _arrays(tree, {key: archive.read(f"{index.removesuffix('.pkl')}/{key}") for key in dtypes})


def _read_legacy(path: Path) -> dict[str, np.ndarray]:
    file = io.BytesIO(path.read_bytes())
    require(pickles.load(file, {}) == _LEGACY_MAGIC, "it is a pickle, but not one that torch.save wrote")
    _version, _system = pickles.load(file, {}), pickles.load(file, {})
    dtypes: dict[str, np.dtype] = {}
    tree, storages = _unpickle(file, dtypes), {}
    for key in pickles.load(file, {}):
        (count,) = struct.unpack("<Q", file.read(8))
        storages[key] = file.read(count * dtypes[key].itemsize)
    return _arrays(tree, storages)


def _arrays(tree: Any, storages: dict[str, bytes]) -> dict[str, np.ndarray]:
    found = type(tree).__name__
    require(isinstance(tree, dict), f"it holds a {found}, not a dict of tensors; save the state_dict()")
    arrays, pending, seen = {}, [("", tree)], set()
    while pending:
        prefix, node = pending.pop()
        for name, value in node.items():
            if not isinstance(name, str | int):
                continue
            if isinstance(value, dict) and (len(prefix) < 200 and (id(value), name) not in seen):
                seen.add((id(value), name))
                pending.append((f"{prefix}{name}.", value))
            elif isinstance(value, _Tensor):
                value.check()
                key, dtype = value.storage
                require(math.prod(value.shape) * dtype.itemsize <= len(storages[key]), f"{name} is cut short")
                strides = [stride * dtype.itemsize for stride in value.strides]
                # NumPy checks that the view stays inside the buffer.
                view = np.ndarray(value.shape, dtype, storages[key], value.offset * dtype.itemsize, strides)
                arrays[f"{prefix}{name}"] = view
    require(sum(a.nbytes for a in arrays.values()) <= MAX_BYTES, "it unpacks past the size limit")
    return arrays
