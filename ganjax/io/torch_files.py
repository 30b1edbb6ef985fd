"""Writing what `torch.load` reads, without PyTorch. `tensors` reads these files."""

import pickle
import zipfile
from typing import Any

import numpy as np

from ganjax.io import files
from ganjax.types import PathLike


def write(path: PathLike, tree: dict[str, Any]) -> None:
    """Writes nested dicts, lists and tuples of plain values and arrays, atomically. Arrays become float32.

    The pickle names PyTorch's functions. Python's pickler would import those, so this emits the opcodes.
    """
    storages: list[np.ndarray] = []

    def encode(value: Any) -> bytes:
        match value:
            case bytes():  # already encoded
                return value
            case dict():
                items = b"".join(encode(key) + encode(item) for key, item in value.items())
                return pickle.EMPTY_DICT + pickle.MARK + items + pickle.SETITEMS
            case list():
                return pickle.EMPTY_LIST + pickle.MARK + b"".join(map(encode, value)) + pickle.APPENDS
            case tuple():
                return pickle.MARK + b"".join(map(encode, value)) + pickle.TUPLE
            case np.ndarray():
                key = ("storage", _named("torch", "FloatStorage"), str(len(storages)), "cpu", value.size)
                storages.append(value)
                strides = tuple(int(np.prod(value.shape[axis + 1 :])) for axis in range(value.ndim))
                hooks = _named("collections", "OrderedDict") + encode(()) + pickle.REDUCE
                arguments = (encode(key) + pickle.BINPERSID, 0, value.shape, strides, False, hooks)
                return _named("torch._utils", "_rebuild_tensor_v2") + encode(arguments) + pickle.REDUCE
        return pickle.dumps(value, 2)[2:-1]  # without its header and its end

    with files.atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.PROTO + b"\2" + encode(tree) + pickle.STOP)
        archive.writestr("archive/version", "3\n")
        for number, array in enumerate(storages):
            archive.writestr(f"archive/data/{number}", np.asarray(array, "<f4").tobytes())


def _named(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()
