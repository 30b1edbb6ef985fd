"""Pose tracks from DeepLabCut, SLEAP, NWB, plain tables and whatever else sleap-io reads."""

from pathlib import Path

from ganjax.io import isolation
from ganjax.io.tracks import hdf5, sleap, text
from ganjax.io.tracks.layout import Tracks, from_array, key
from ganjax.types import PathLike, UserError, naming, require

SUFFIXES = (".h5", ".hdf5", ".csv", ".tsv", ".slp", ".nwb")
"""Those that a folder is searched for, the quickest to read first."""
LEAST_SECONDS = 20
_NOT_TEXT = (".h5", ".hdf5", ".slp", ".nwb", ".json", ".mat")
__all__ = ["SUFFIXES", "Tracks", "from_array", "key", "read"]


def read(path: PathLike) -> Tracks:
    """The tracks in a file. An error names the file."""
    path = Path(path)
    with naming(path):
        require(path.is_file(), "no such file")
        if path.suffix.lower() not in _NOT_TEXT:
            return text.read(path)
        # One wrong byte can send HDF5 into an endless loop, so it works under limits.
        size = path.stat().st_size  # compression can make the content a thousand times as large
        seconds = min(LEAST_SECONDS + size // 200_000, 900)
        return isolation.read(_read_isolated, path, seconds=seconds, memory=(1 << 30) + 4000 * size)


def _read_isolated(path: Path) -> Tracks:
    import h5py

    try:
        if path.suffix.lower() not in (".json", ".mat") or h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                hdf5.check_self_contained(file)
                if path.suffix.lower() != ".mat" and (found := hdf5.read(file)):
                    return found
        return sleap.read(path)
    except UserError:
        raise
    except Exception as error:  # these libraries report damage with every type of error
        raise UserError(f"it is damaged, or not a file of tracks ({error})") from error
