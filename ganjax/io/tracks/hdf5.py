"""Tracks in HDF5: DeepLabCut's tables, read without pandas (which would run pickles), SLEAP's and NWB's."""

import io
import json
import math
from typing import Any

import numpy as np

from ganjax.io import pickles
from ganjax.io.tracks.layout import (
    MOST_POINTS,
    Column,
    Tracks,
    check_one_video,
    check_size,
    columns_of,
    from_columns,
)
from ganjax.types import require

_DEEPLABCUT_KEYS = ("df_with_missing", "tracks")
_MOST_BYTES = 25 * MOST_POINTS  # three doubles a point, and a share of the frame's number


def check_self_contained(file: Any) -> None:
    """Refuses an open file that would make HDF5 open others."""
    import h5py

    def visit(name: str, link: Any) -> None:
        found = file[name] if isinstance(link, h5py.HardLink) else None
        stored_outside = isinstance(found, h5py.Dataset) and (found.external or found.is_virtual)
        if stored_outside or isinstance(link, h5py.ExternalLink):
            outside.append(name)

    outside: list[str] = []
    file.visititems_links(visit)
    require(not outside, f"it refers to data outside itself, at {', '.join(outside[:3])}")


def read(file: Any) -> Tracks | None:
    """The tracks in an open file, or None if its layout is left to sleap-io."""
    if "node_names" in file:
        return _sleap(file)
    if "nwb_version" in file.attrs:
        objects: list[Any] = []
        file.visititems(lambda _, found: objects.append(found))
        estimates = _of_type(objects, "PoseEstimation")
        return _nwb(estimates) if estimates else None
    return None if "videos_json" in file or "poseest" in file else _deeplabcut(file)


def _sleap(file: Any) -> Tracks:
    """An analysis file. It is read in blocks, since with many short tracks nearly all of it is empty."""
    parts, names, points = _texts(file["node_names"]), _texts(file["track_names"]), file["tracks"]
    axes = json.loads(points.attrs.get("dims", '["track", "xy", "node", "frame"]'))
    order = [axes.index(axis) for axis in ("frame", "track", "node", "xy")]
    length, count, *shape = (points.shape[axis] for axis in order)
    names = names or ([""] if count == 1 else list(map(str, range(count))))
    require(
        (count, *shape) == (len(names), len(parts), 2),
        f"its tracks are {points.shape}, which does not fit {len(names)} animal(s) and {len(parts)} parts",
    )
    check_size(length, math.ceil(count / 50) * len(parts))

    def block(dataset: Any, axes: list[str], frames: slice) -> np.ndarray:
        return dataset[tuple(frames if axis == "frame" else slice(None) for axis in axes)]

    blocks, step = [], max(4_000_000 // (count * len(parts)), 1)
    for start in range(0, length, step):
        xy = block(points, axes, some := slice(start, start + step))
        if "point_scores" in file:
            scores = block(file["point_scores"], [axis for axis in axes if axis != "xy"], some)
        else:
            scores = np.full(xy.take(0, order[-1]).shape, np.nan)
        poses = np.concatenate([xy, np.expand_dims(scores, order[-1])], order[-1]).transpose(order)
        frames, tracks = np.nonzero(~np.isnan(poses[..., 0]).all(-1))
        blocks.append((start + frames, tracks, poses[frames, tracks].astype(np.float32)))
        check_size(sum(len(frames) for frames, _, _ in blocks), len(parts))
    require(blocks, "it has no frames")
    frames, tracks, poses = map(np.concatenate, zip(*blocks, strict=True))
    values = poses.reshape(-1, 3 * len(parts))
    return from_columns(columns_of(parts), frames, values, [names[track] for track in tracks], length)


def _nwb(estimates: list[Any]) -> Tracks:
    """ndx-pose's predictions. sleap-io reads only its own, and drops their animals' names and their gaps."""
    check_one_video({tuple(_texts(e["original_videos"])) for e in estimates if "original_videos" in e})
    series = {
        (_base(estimate).removeprefix("track="), _base(one).removeprefix("PoseEstimationSeries")): one
        for estimate in estimates
        for one in _of_type(estimate.values(), "PoseEstimationSeries")
    }
    count = sum(len(_of_type(estimate.values(), "PoseEstimationSeries")) for estimate in estimates)
    require(len(series) == count > 0, "its pose estimates are empty, or have one name")
    check_size(sum(len(one["data"]) for one in series.values()), 1)
    times = {name: _times(one) for name, one in series.items()}
    # Cameras' clocks jitter and drift, so frames are counted from each time to the next.
    instants, longest = np.unique(np.concatenate(list(times.values()))), max(times.values(), key=len)
    period = np.median(np.diff(longest)) if len(longest) > 1 else 1
    require(period > 0 and np.isfinite(instants).all(), "its timestamps do not rise")
    from_video_start = estimates[0].parent.name.startswith("/processing/SLEAP_VIDEO")
    gaps = np.diff(instants, prepend=0 if from_video_start else instants[0]) / period
    numbers = np.cumsum(np.where(gaps < 0.01, 0, np.maximum(np.rint(gaps), 1))).astype(np.int64)

    parts, tables = list(dict.fromkeys(part for _, part in series)), []
    for animal in dict.fromkeys(animal for animal, _ in series):
        own = {part: numbers[np.searchsorted(instants, t)] for (a, part), t in times.items() if a == animal}
        frames = np.unique(np.concatenate(list(own.values())))
        poses = np.full((len(frames), len(parts), 3), np.nan, np.float32)
        for part, at in own.items():
            one, where = series[animal, part], (np.searchsorted(frames, at), parts.index(part))
            require(one["data"].shape[1:] == (2,), "it holds 3-D tracks, and only 2-D ones can be used")
            poses[*where, :2] = _whole(one["data"])[: len(at)]
            poses[*where, 2] = _whole(one["confidence"])[: len(at)] if "confidence" in one else np.nan
        tables.append((frames, poses, ["" if animal == "untracked" else animal] * len(frames)))
    frames, poses, tracks = map(np.concatenate, zip(*tables, strict=True))
    return from_columns(columns_of(parts), frames, poses.reshape(len(frames), -1), tracks.tolist(), 0)


def _of_type(objects: Any, neurodata_type: str) -> list[Any]:
    return [found for found in objects if found and found.attrs.get("neurodata_type") == neurodata_type]


def _base(group: Any) -> str:
    return group.name.rpartition("/")[2]


def _times(series: Any) -> np.ndarray:
    if "timestamps" in series:
        return _whole(series["timestamps"])
    start, rate = series["starting_time"][()], series["starting_time"].attrs["rate"]
    # sleap-io rounds the rate down, so of a part seen only every few frames it keeps just the first time.
    return start + np.arange(len(series["data"])) / rate if rate else np.array([start])


def _deeplabcut(file: Any) -> Tracks:
    keys = [name for name in file if "pandas_type" in file[name].attrs]
    require(keys, "it holds neither a DeepLabCut table nor SLEAP's, JABS's or NWB's tracks")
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
    small = dataset.nbytes <= _MOST_BYTES
    require(small, f"its {dataset.nbytes:,} bytes are over the limit of {MOST_POINTS:,} points; split it")
    return dataset[()]


def _texts(dataset: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in _whole(dataset)]


def _unpickled(attribute: Any) -> Any:
    return pickles.load(io.BytesIO(bytes(attribute)), {})
