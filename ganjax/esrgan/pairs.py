"""High-resolution pictures, with their low-resolution partners where the data has them."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ganjax.data import pictures
from ganjax.data.datasets import Split
from ganjax.data.pictures import Item
from ganjax.nn.resize import shrink
from ganjax.types import PathLike, listing, require

_HIGH, _LOW = r"(hr|hq|gt|high)([-_].*|res)?", r"(lr|lq|low)([-_].*|res|x\d+)?"


@dataclasses.dataclass(frozen=True)
class Pair:
    name: str
    high: np.ndarray
    low: np.ndarray | None = None
    checksum: int = 0

    @property
    def is_field(self) -> bool:
        return self.high.dtype == np.float32

    @property
    def scale(self) -> int | None:
        """None without a partner."""
        return None if self.low is None else self.high.shape[0] // self.low.shape[0]

    def at(self, scale: int) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) at exactly this ratio. A missing partner is made as MATLAB makes it."""
        require(
            self.scale in (None, scale), f"{self.name} is a x{self.scale} pair, but the model is x{scale}"
        )
        height, width = (side // scale * scale for side in self.high.shape[:2])
        high = self.high[:height, :width]
        return shrink(high, scale) if self.low is None else self.low, high

    def centre(self, side: int) -> "Pair":
        """The middle of the pair, at most `side` large pixels each way."""
        scale = self.scale or 1
        sizes = [size // scale for size in self.high.shape[:2]]
        top, left = (max(size - side // scale, 0) // 2 for size in sizes)
        return self.cut(top, left, min(sizes[0], side // scale), min(sizes[1], side // scale))

    def cut(self, top: int, left: int, height: int, width: int) -> "Pair":
        """A rectangle, measured in the partner's pixels if there is one."""
        s = self.scale or 1
        low = None if self.low is None else self.low[top : top + height, left : left + width]
        high = self.high[top * s : (top + height) * s, left * s : (left + width) * s]
        return Pair(self.name, high, low, self.checksum)


def load(
    data: PathLike, low: PathLike | None = None, preferences: Sequence[Split] = ("train",)
) -> list[Pair]:
    """The pictures of `data`, paired by name with those of `low`, or of its own HR and LR subfolders."""
    if low is None:
        data, low = _subfolders(Path(data).expanduser()) or (data, None)
    items = pictures.load(data, preferences)
    _check_alike(items, data)
    if low is None:
        return [Pair(item.name, item.pixels, None, item.checksum) for item in items]
    return _match(items, pictures.load(low), f"{data} and {low}")


def _subfolders(folder: Path) -> tuple[Path, Path] | None:
    children = sorted(child for child in folder.iterdir() if child.is_dir()) if folder.is_dir() else []
    highs, lows = ([c for c in children if re.fullmatch(names, c.name.lower())] for names in (_HIGH, _LOW))
    if not (highs and lows):
        return None
    require(len(highs) == len(lows) == 1, listing("choose among these with --data and --low", highs + lows))
    return highs[0], lows[0]


def _check_alike(items: Sequence[Item], spec: PathLike) -> None:
    def kind(item: Item) -> str:
        return f"a {item.pixels.shape[-1]}-channel field" if item.pixels.dtype == np.float32 else "a photo"

    ((usual, _),) = collections.Counter(map(kind, items)).most_common(1)
    odd = [f"{item.name} is {kind(item)}" for item in items if kind(item) != usual]
    require(not odd, listing(f"most files in {spec} hold {usual}, but", odd))


def _match(highs: Sequence[Item], lows: Sequence[Item], where: str) -> list[Pair]:
    def stem(item: Item) -> str:
        return str(Path(item.name).with_suffix(""))

    stems, partners = set(map(stem, highs)), collections.defaultdict(list)
    for item in lows:  # DIV2K calls the partner of 0001.png 0001x4.png
        partners[stem(item) if stem(item) in stems else re.sub(r"[-_]?[xX]\d+$", "", stem(item))].append(item)
    faults = [
        f"{item.name} has no large partner" for name in partners.keys() - stems for item in partners[name]
    ]
    pairs = []
    for high in highs:
        if len(found := partners[stem(high)]) != 1:
            faults.append(f"{high.name} has {len(found) or 'no'} small partners")
        else:
            pairs.append(Pair(high.name, high.pixels, found[0].pixels, high.checksum ^ found[0].checksum))

    ((scale, _),) = collections.Counter([pair.scale for pair in pairs] or [1]).most_common(1)
    for pair in pairs:
        assert pair.low is not None
        large, small = (f"{x.shape[1]}x{x.shape[0]}x{x.shape[2]} {x.dtype}" for x in (pair.high, pair.low))
        (height, width, channels), ratio = pair.high.shape, max(scale or 1, 1)
        if (pair.low.shape, pair.low.dtype) != ((height // ratio, width // ratio, channels), pair.high.dtype):
            faults.append(f"{pair.name} is {large}, which is not x{ratio} its partner, {small}")
    require(not faults, listing(f"{where} do not match", sorted(faults)))
    return pairs
