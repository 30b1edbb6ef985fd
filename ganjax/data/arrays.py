"""NumPy files as memory maps, so that they may be larger than memory."""

import math
import shutil
import struct
import tempfile
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from ganjax.types import PathLike, UserError, require

SUFFIXES = (".npy", ".npz")


def open(path: PathLike) -> dict[str, np.ndarray]:
    """A file's arrays by name; an .npy file's goes by its stem. An archive's pickled members are left out.

    A compressed member is unpacked into a temporary file.
    """
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                file.seek(0)
                array = _map(file)
                require(array is not None, "it holds Python objects, not numbers")
                found = {path.stem: array}
            else:
                with zipfile.ZipFile(file) as archive:
                    members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
                    found = {m.filename[:-4]: _member(file, archive, m) for m in members}
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}") from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError) as error:
        raise UserError(f"{path}: it is damaged or not a NumPy file ({error})") from error
    return {name: array for name, array in found.items() if array is not None}


def _member(file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray | None:
    if member.compress_type == zipfile.ZIP_STORED:
        file.seek(
            member.header_offset + 26
        )  # the lengths of the name and extra field, which the data follows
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
