"""Upscaling files and folders: reading, the network and writing overlap, and a bad file stops nothing."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm.auto import tqdm

from ganjax.data.source import THREADS, prefetch
from ganjax.esrgan import upscaling
from ganjax.esrgan.model import Upscaler
from ganjax.io import files, images, video
from ganjax.io.images import Picture
from ganjax.types import PathLike, UserError, listing, require
from ganjax.weights import Model

T = TypeVar("T")
GROUP_BYTES = 128 << 20
"""Small pictures go to the device together, until their results reach this size."""
_SUFFIXES = (*images.SUFFIXES, *video.SUFFIXES)


@dataclasses.dataclass
class Report:
    written: dict[Path, Path] = dataclasses.field(default_factory=dict)
    """Each output, by its input."""
    failed: dict[Path, str] = dataclasses.field(default_factory=dict)
    """A message for each input that could not be done."""


@dataclasses.dataclass(frozen=True)
class _Order:
    source: Path
    output: Path
    complete: bool = False
    """Whether `output` has its suffix already."""

    def destination(self, suffix: str) -> Path:
        return self.output if self.complete else self.output.with_name(self.output.name + suffix)


def upscale_files(
    model: Model,
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    alpha: float | None = None,
    tile: int | None = None,
) -> Report:
    """Upscales pictures, videos and folders of them.

    `out` is a file if there is one input file and it has a picture's or video's suffix. Otherwise it is a
    folder, which gets the inputs' tree: each stem plus .png, .tif where PNG cannot hold the data, or .mp4.
    """
    upscaler = upscaling.prepare(model, alpha)
    paths = [Path(p).expanduser() for p in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    orders, report = _plan(paths, Path(out).expanduser()), Report()
    videos = {order for order in orders if video.is_video(order.source)}
    results = itertools.chain(
        _pictures(upscaler, [order for order in orders if order not in videos], tile),
        (_video(upscaler, order, tile) for order in orders if order in videos),
    )
    for source, result in tqdm(results, total=len(orders), unit="file", delay=1, disable=len(orders) == 1):
        if isinstance(result, Path):
            report.written[source] = result
        else:
            report.failed[source] = str(result)
    return report


def _plan(inputs: Sequence[Path], out: Path) -> list[_Order]:
    """Names every output before any is written, so that none can land on an input or on another."""
    require(inputs, "name at least one input")
    missing = [path for path in inputs if not path.exists()]
    require(not missing, listing("no such file or folder", missing))
    if out.suffix.lower() in _SUFFIXES and not out.is_dir():
        require(
            len(inputs) == 1 and inputs[0].is_file(), f"{out} is one file, so the input must be one file too"
        )
        orders = [_Order(inputs[0], out, complete=True)]
    else:
        require(not out.is_file(), f"{out} is a file, not a folder")
        places = _places(inputs, out)
        require(places, f"no pictures or videos in {', '.join(map(str, inputs))}")
        orders = list(itertools.starmap(_Order, _distinct_stems(places).items()))

    outputs = {order.destination(suffix) for order in orders for suffix in (".png", ".tif", ".mp4")}
    files.check_outputs(outputs, (order.source for order in orders))
    return orders


def _places(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each input file falls in the output folder, still under its own name."""
    places, real_out = {}, out.resolve()
    for root in inputs:
        if not root.is_dir():
            places[root] = out / root.name
            continue
        real_root = root.resolve()
        base = out / real_root.name if len(inputs) > 1 else out
        nested = real_root in real_out.parents  # then `out` holds earlier results, not inputs
        for path in files.find(root, _SUFFIXES):
            if not (nested and real_out in path.resolve().parents):
                places[path] = base / path.relative_to(root)
    return places


def _distinct_stems(places: dict[Path, Path]) -> dict[Path, Path]:
    """Paths without suffixes. Where stems collide, even by case alone, x.jpg becomes x_jpg, then x_jpg_2."""

    def folded(path: Path) -> str:
        return str(path).casefold()

    uses = collections.Counter(folded(place.with_suffix("")) for place in places.values())
    taken, stems = set(uses), {}
    for source, place in places.items():
        stem = place.with_suffix("")
        if uses[folded(stem)] > 1:
            name = f"{place.stem}_{place.suffix[1:]}"
            names = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
            stem = next(path for path in map(place.with_name, names) if folded(path) not in taken)
            taken.add(folded(stem))
        stems[source] = stem
    return stems


def _groups(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    group, total = [], 0
    for item in items:
        group.append(item)
        total += size(item)
        if total >= GROUP_BYTES:
            yield group
            group, total = [], 0
    if group:
        yield group


def _pictures(
    model: Upscaler, orders: list[_Order], tile: int | None
) -> Iterator[tuple[Path, Path | UserError]]:
    Entry = tuple[_Order, Picture | UserError]

    def destination(order: _Order, picture: Picture) -> Path:
        return order.destination(".png" if picture.is_photo else ".tif")

    def read(order: _Order) -> Entry:
        try:
            picture = images.read(order.source)
        except UserError as error:
            return order, error
        try:
            upscaling.check(model, picture)
            images.check_format(destination(order, picture), picture, scale=model.scale)
        except UserError as error:
            return order, UserError(f"{order.source}: {error}")
        return order, picture

    def size(entry: Entry) -> int:
        return entry[1].pixels.nbytes * model.scale**2 if isinstance(entry[1], Picture) else 0

    def enlarge(group: list[Entry]) -> list[Entry]:
        large = iter(upscaling.upscale_pictures(model, [p for _, p in group if isinstance(p, Picture)], tile))
        return [(order, next(large) if isinstance(p, Picture) else p) for order, p in group]

    def write(entry: Entry) -> tuple[Path, Path | UserError]:
        order, picture = entry
        if isinstance(picture, UserError):
            return order.source, picture
        try:
            images.write(destination(order, picture), picture)
        except UserError as error:
            return order.source, error
        return order.source, destination(order, picture)

    def write_all(group: list[Entry]) -> list[tuple[Path, Path | UserError]]:
        return list(prefetch(write, group, ahead=len(group), threads=THREADS))

    groups = _groups(prefetch(read, orders, ahead=4, threads=min(THREADS, 4)), size)
    return itertools.chain.from_iterable(prefetch(write_all, map(enlarge, groups), ahead=1))


def _video(model: Upscaler, order: _Order, tile: int | None) -> tuple[Path, Path | UserError]:
    def enlarge(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        counted = tqdm(frames, order.source.name, unit="frame", delay=1, leave=False)
        for group in _groups(map(Picture, counted), lambda picture: picture.pixels.nbytes * model.scale**2):
            yield from (picture.pixels for picture in upscaling.upscale_pictures(model, group, tile))

    try:
        video.transform(order.source, order.destination(".mp4"), enlarge)
    except UserError as error:
        return order.source, error
    return order.source, order.destination(".mp4")
