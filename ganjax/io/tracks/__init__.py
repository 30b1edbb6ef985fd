"""Pose tracks from DeepLabCut, SLEAP and plain tables."""

from pathlib import Path

from ganjax.io.tracks.layout import Tracks, from_array, key
from ganjax.types import PathLike, naming, require

TEXT, HDF5 = (".csv", ".tsv"), (".h5", ".hdf5")
__all__ = ["HDF5", "TEXT", "Tracks", "from_array", "key", "read"]


def read(path: PathLike) -> Tracks:
    """The tracks in an HDF5 file or a table of text. An error names the file."""
    from ganjax.io.tracks import hdf5, text

    path = Path(path)
    with naming(path):
        require(path.is_file(), "no such file")
        require(path.suffix.lower() != ".slp", "export it from SLEAP as an analysis HDF5 or CSV file")
        return hdf5.read(path) if path.suffix.lower() in HDF5 else text.read(path)
