"""NumPy files as memory maps, so that they may be larger than memory."""

import math
import shutil
import struct
import tempfile
import zipfile
from typing import IO

import numpy as np

from ganjax.io import files
from ganjax.types import PathLike, UserError, naming, require

SUFFIXES = (".npy", ".npz")


def open(path: PathLike) -> dict[str, np.ndarray]:
    """A file's arrays by name; an .npy file's goes by its stem. An archive's pickled members are left out.

    A compressed member is unpacked into a temporary file.
    """
    path = files.local(path)
    with naming(path), path.open("rb") as file:
        try:
            found = _archive(file) if file.read(2) == b"PK" else {path.stem: _single(file)}
        except (UserError, OSError):
            raise
        except Exception as error:  # each layer reports damage with errors of its own
            raise UserError(f"it is damaged or not a NumPy file ({error})") from error
    return {name: array for name, array in found.items() if array is not None}


def _single(file: IO[bytes]) -> np.ndarray | None:
    file.seek(0)
    array = _map(file)
    require(array is not None, "it holds Python objects, not numbers")
    return array


def _archive(file: IO[bytes]) -> dict[str, np.ndarray | None]:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        return {member.filename[:-4]: _member(file, archive, member) for member in members}


def _member(file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray | None:
    if member.compress_type == zipfile.ZIP_STORED:
        # Here stand the lengths of the name and of the extra field, which the data follows.
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        return _map(file)
    with archive.open(member) as packed, tempfile.TemporaryFile() as unpacked:
        shutil.copyfileobj(packed, unpacked)
        unpacked.seek(0)
        return _map(unpacked)


def _map(file: IO[bytes]) -> np.ndarray | None:
    """The array that starts at the file's position."""
    short = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        return None
    if not math.prod(shape):
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C"))
