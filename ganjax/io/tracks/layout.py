"""The one layout that every format of tracks is read into."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ganjax.types import require

MOST_POINTS = 100_000_000
"""Frames times animals times parts, in one file."""
CONFIDENCES = ("likelihood", "score", "confidence", "p")
_SIDES = {"left", "right", "l", "r", "top", "bottom", "front", "back"}


@dataclasses.dataclass(frozen=True, eq=False)
class Tracks:
    animals: tuple[str, ...]
    """An animal without a name is ""."""
    parts: tuple[str, ...]
    xy: np.ndarray
    """(frames, animals, parts, 2) float32, with NaN where a point is missing."""
    confidence: np.ndarray
    """(frames, animals, parts): 1 if the file gives none, and 0 where a point is missing."""
    first_frame: int = 0
    others: tuple[str, ...] = ()
    """Points in the file that belong to no animal."""


class Column(NamedTuple):
    animal: str
    part: str
    coordinate: str


def key(name: str) -> str:
    """What a name is matched by.

    >>> key("Left Ear") == key("left_ear")
    True
    """
    return re.sub(r"[\W_]", "", name.casefold()) or name


def check_size(frames: int, points: int) -> None:
    """Refuses tracks that are too large, before they are laid out."""
    require(
        frames * points <= MOST_POINTS,
        f"{frames:,} frames of {points:,} points are over the limit of {MOST_POINTS:,} points; split it",
    )


def from_columns(
    columns: Sequence[Column], frames: np.ndarray, values: np.ndarray, first: int | None = None
) -> Tracks:
    """Tracks from a table with a row for each of the numbered frames. A frame without a row is missing."""
    require(len(frames), "it has no frames")
    first = int(frames.min()) if first is None else first
    count = int(frames.max()) - first + 1
    ordered = np.sort(frames)
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        require(False, f"frame {twice[0]} has more than one row")

    places: dict[tuple[str, str], dict[str, int]] = collections.defaultdict(dict)
    for i, (animal, part, coordinate) in enumerate(columns):
        coordinate = "likelihood" if coordinate.lower() in CONFIDENCES else coordinate.lower()
        require(coordinate != "z", "it holds 3-D tracks, and only 2-D ones can be used")
        require(coordinate not in places[animal, part], f"it has two columns for {coordinate} of {part}")
        places[animal, part][coordinate] = i
    owners = _owners(list(places))
    animals, parts = (list(dict.fromkeys(names)) for names in zip(*owners.values(), strict=True))
    require(len(set(map(key, parts))) == len(parts), f"two of its parts have one name: {', '.join(parts)}")
    check_size(count, len(animals) * len(parts))

    xy = np.full((count, len(animals), len(parts), 2), np.nan, np.float32)
    confidence, rows = np.zeros(xy.shape[:3], np.float32), frames - first
    for point, (animal, part) in owners.items():
        a, p, found = animals.index(animal), parts.index(part), places[point]
        require({"x", "y"} <= set(found), f"it lacks the x or the y of {point[1]}")
        with np.errstate(over="ignore"):
            xy[rows, a, p] = values[:, [found["x"], found["y"]]]
        sure = values[:, found["likelihood"]] if "likelihood" in found else np.ones(1)
        if np.any(high := sure > 2):  # SLEAP's scores can be a little over 1
            require(
                False, f"{part} has a likelihood of {sure[high][0]:g} in frame {frames[high][0]}, not 0 to 1"
            )
        confidence[rows, a, p] = np.nan_to_num(sure, nan=1)  # a point that a person placed has no score
    missing = ~np.isfinite(xy).all(-1) | ~xy.any(-1)  # trackers write an absent point as (0, 0)
    xy[missing], confidence[missing] = np.nan, 0
    others = tuple(part for animal, part in places if (animal, part) not in owners)
    return Tracks(tuple(animals), tuple(parts), xy, confidence, first, others)


def from_array(
    array: np.ndarray, parts: Sequence[str] | None = None, animals: Sequence[str] | None = None
) -> Tracks:
    """Tracks from (frames, parts, 2), or (frames, animals, parts, 2). A third value is a confidence."""
    shape = array.shape
    require(
        array.dtype.kind in "fiu" and array.size and array.ndim in (3, 4) and shape[-1] in (2, 3),
        "it must hold numbers of shape (frames, parts, 2) or (frames, animals, parts, 2), or 3 for x, y and "
        f"confidence, not {array.dtype} of shape {shape}",
    )
    count = shape[1] if array.ndim == 4 else 1
    check_size(shape[0], count * shape[-2])
    require(
        not np.any((array[..., 2:] < -1) | (array[..., 2:] > 2)),
        "its third value is not a confidence from 0 to 1, and 3-D tracks cannot be used",
    )
    parts = parts or [str(i) for i in range(shape[-2])]
    animals = animals or ([str(i) for i in range(count)] if count > 1 else [""])
    require(
        (len(animals), len(parts)) == (count, shape[-2]),
        f"it names {len(animals)} animal(s) and {len(parts)} parts, but its shape is {shape}",
    )
    columns = [Column(a, p, c) for a in animals for p in parts for c in ("x", "y", "likelihood")[: shape[-1]]]
    return from_columns(columns, np.arange(len(array)), array.reshape(len(array), -1))


def _owners(points: list[tuple[str, str]]) -> dict[tuple[str, str], tuple[str, str]]:
    """The animal and part of each point that belongs to an animal."""
    require(points, "it has no columns of x and y")
    if len({animal for animal, _ in points}) > 1:
        return {point: point for point in points if point[0] != "single"}  # DeepLabCut's name for the rest
    # Single-animal projects name several animals in the parts: B_Nose and W_Nose, or Nose_1 and Nose_2.
    for pattern in (r"(?P<animal>[^\W_]+)[\W_](?P<part>.+)", r"(?P<part>.+)[\W_](?P<animal>[^\W_]+)"):
        split = {
            point: (m["animal"], m["part"]) for point in points if (m := re.fullmatch(pattern, point[1]))
        }
        headed = {
            a for a, part in split.values() if key(part) in ("nose", "snout", "head") and key(a) not in _SIDES
        }
        bodies = {frozenset(part for a, part in split.values() if a == animal) for animal in headed}
        if len(headed) > 1 and len(frozenset.intersection(*bodies)) > 1:
            return {point: owner for point, owner in split.items() if owner[0] in headed}
    return {point: point for point in points}
