"""Tracks in HDF5: DeepLabCut's pandas tables, read without pandas (which would run pickles), and SLEAP's."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from ganjax.io import isolation, pickles
from ganjax.io.tracks.layout import MOST_POINTS, Column, Tracks, from_array, from_columns
from ganjax.types import UserError, require

LEAST_SECONDS = 10
_DEEPLABCUT_KEYS = ("df_with_missing", "tracks")


def read(path: Path) -> Tracks:
    """The file's tracks. One wrong byte can send HDF5 into an endless loop, so it works under limits."""
    size = path.stat().st_size  # compression can make the content a thousand times as large
    seconds = min(LEAST_SECONDS + size // 200_000, 300)
    return isolation.read(_read, path, seconds=seconds, memory=(1 << 30) + 4000 * size)


def _read(path: Path) -> Tracks:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            return _sleap(file) if "node_names" in file else _deeplabcut(file)
    except UserError:
        raise
    except Exception as error:  # h5py reports damage with every type of error
        raise UserError(f"it is damaged, or not DeepLabCut's or SLEAP's HDF5 ({error})") from error


def _sleap(file: Any) -> Tracks:
    parts, animals = _texts(file["node_names"]), _texts(file["track_names"])
    shape = file["tracks"].shape
    require(
        shape[1:-1] == (2, len(parts)),
        f"its tracks are {shape}, not (animals, 2, {len(parts)} parts, frames)",
    )
    values = _whole(file["tracks"])
    if "point_scores" in file:
        values = np.concatenate([values, _whole(file["point_scores"])[:, None]], 1)
    return from_array(values.transpose(3, 0, 2, 1), parts, animals)


def _deeplabcut(file: Any) -> Tracks:
    keys = [name for name in file if "pandas_type" in file[name].attrs]
    require(keys, "it holds neither a DeepLabCut table nor a SLEAP analysis")
    known = [name for name in _DEEPLABCUT_KEYS if name in keys]
    require(known or len(keys) == 1, f"it holds the tables {', '.join(keys)}, and none has DeepLabCut's name")
    group = file[(known or keys)[0]]
    if "table" in group:
        table, blocks = _whole(group["table"]), _unpickled(group.attrs["values_cols"])
        names = [name for block in blocks for name in _unpickled(group["table"].attrs[f"{block}_kind"])]
        frames, values = table["index"], [table[block] for block in blocks]
    else:
        blocks = [f"block{i}" for i in range(group.attrs["nblocks"])]
        names = [name for block in blocks for name in _fixed_names(group, block)]
        require("axis1" in group, "its rows are not numbered frames")
        frames, values = _whole(group["axis1"]), [_whole(group[f"{block}_values"]) for block in blocks]
    require(frames.dtype.kind in "iu", "its rows are not numbered frames")
    require(
        all(isinstance(n, tuple) and len(n) in (3, 4) and {*map(type, n)} <= {str, int} for n in names),
        "its columns are not DeepLabCut's scorer, body part and coordinate",
    )
    columns = [Column(str(name[1]) if len(name) == 4 else "", str(name[-2]), str(name[-1])) for name in names]
    return from_columns(
        columns, frames.astype(np.int64), values[0] if len(values) == 1 else np.hstack(values)
    )


def _fixed_names(group: Any, block: str) -> list[tuple[str, ...]]:
    levels = []
    for i in range(group.attrs[f"{block}_items_nlevels"]):
        names = _texts(group[f"{block}_items_level{i}"])
        levels.append([names[code] for code in _whole(group[f"{block}_items_label{i}"])])
    return list(zip(*levels, strict=True))


def _whole(dataset: Any) -> np.ndarray:
    """A data set's content. A small file can declare a vast one."""
    require(not dataset.external and not dataset.is_virtual, "it refers to data outside itself")
    small = dataset.nbytes <= 25 * MOST_POINTS  # three doubles, and a share of the frame's number
    require(small, f"its {dataset.nbytes:,} bytes are over the limit of {MOST_POINTS:,} points; split it")
    return dataset[()]


def _texts(dataset: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in _whole(dataset)]


def _unpickled(attribute: Any) -> Any:
    return pickles.load(io.BytesIO(bytes(attribute)), {})
