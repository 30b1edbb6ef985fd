"""Encoding and examining files: reading overlaps the networks, and a bad file stops nothing."""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ganjax.bigan import detection, encoding
from ganjax.bigan.model import BiGAN
from ganjax.data import arrays, datasets
from ganjax.data.images import Images
from ganjax.data.source import THREADS, prefetch
from ganjax.io import files, images, sheets
from ganjax.io.images import Picture
from ganjax.types import PathLike, UserError, listing, require
from ganjax.weights import Model


@dataclasses.dataclass
class Report:
    done: list[str] = dataclasses.field(default_factory=list)
    """The name of each picture that has a result, in order."""
    failed: list[str] = dataclasses.field(default_factory=list)
    """A message for each input that could not be done."""


@dataclasses.dataclass
class Verdicts(Report):
    anomalous: list[str] = dataclasses.field(default_factory=list)
    """The names of those whose score is above the threshold."""
    threshold: float = math.inf


class _Input(NamedTuple):
    name: str
    read: Callable[[], Picture]


def encode_files(model: Model, inputs: PathLike | Sequence[PathLike], out: PathLike) -> Report:
    """Writes an .npz file with a row for each picture in `names`, `codes` and `features`.

    A conditional model adds `classes`, the class that it infers.
    """
    bigan, path, report = BiGAN.expect(model), Path(out).expanduser(), Report()
    require(path.suffix == ".npz" and not path.is_dir(), f"{out}: the output must be a file ending in .npz")
    files.check_outputs([path])
    rows = []
    for names, framed in _read(bigan, _gather(bigan, inputs, report, path), report):
        rows.append(encoding.encode_framed(bigan, framed))
        report.done += names
    codes, features, labels = map(np.concatenate, zip(*rows, strict=True))
    classes = {"classes": np.array(bigan.space.classes)[labels]} if bigan.space.classes else {}
    with files.atomic(path) as temporary:
        np.savez(temporary, allow_pickle=False, names=report.done, codes=codes, features=features, **classes)
    return report


def examine_files(
    model: Model,
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    false_alarms: float | None = None,
    maps: bool = True,
) -> Verdicts:
    """Writes `scores.csv` in the folder `out`, and each picture's heat map as `maps/NAME.png`."""
    bigan, folder = BiGAN.expect(model), Path(out).expanduser()
    require(not folder.is_file(), f"{out} is a file, not a folder")
    files.check_outputs([folder / "scores.csv"])
    report, rows = Verdicts(threshold=detection.threshold(bigan, false_alarms)), []

    def findings() -> Iterator[tuple[str, detection.Finding]]:
        for names, framed in _read(bigan, _gather(bigan, inputs, report, folder / "maps"), report):
            yield from zip(names, detection.examine_framed(bigan, framed, report.threshold), strict=True)

    def write_map(item: tuple[str, detection.Finding]) -> tuple[str, detection.Finding]:
        try:
            images.write(folder / "maps" / f"{item[0]}.png", Picture(detection.heat_map(bigan, item[1].map)))
        except UserError as error:
            report.failed.append(str(error))
        return item

    for name, finding in prefetch(write_map, findings(), THREADS, THREADS) if maps else findings():
        rows.append((name, finding.score, finding.anomalous))
        report.done.append(name)
        report.anomalous += [name] * finding.anomalous
    sheets.write(folder / "scores.csv", ("name", "score", "anomalous"), rows)
    return report


def _gather(
    model: BiGAN, inputs: PathLike | Sequence[PathLike], report: Report, output: Path
) -> list[_Input]:
    """Every picture once, named by its path from the folder that all inputs share. None lies in `output`."""
    specs = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    # Unlike `resolve`, this leaves links their own names.
    paths = [Path(os.path.normpath(Path(spec).expanduser().absolute())) for spec in specs]
    missing = [
        s for s, path in zip(specs, paths, strict=True) if not path.exists() and not datasets.is_catalogue(s)
    ]
    require(specs, "name at least one input")
    require(not missing, listing("no such file or folder", missing))
    real_output, rerun = output.resolve(), output.exists()
    clashes = [path for path in paths if path.resolve().is_relative_to(real_output)]
    require(not clashes, listing("choose another output, since it would overwrite", clashes))

    base = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    found: dict[str, Callable[[], Picture]] = {}
    for spec, path in zip(specs, paths, strict=True):
        if datasets.is_catalogue(spec):
            found |= _stack(spec, path.name if path == base else path.relative_to(base).as_posix())
            continue
        members = (
            (files.find(path, images.SUFFIXES) or files.find(path, [".npz"])) if path.is_dir() else [path]
        )
        for file in members:
            if not (rerun and file.resolve().is_relative_to(real_output)):  # those are earlier results
                try:
                    found |= _file(model, file, file.relative_to(base).as_posix())
                except UserError as error:
                    report.failed.append(str(error))
    require(found or report.failed, f"no pictures in {', '.join(map(str, specs))}")
    return list(itertools.starmap(_Input, found.items()))


def _file(model: BiGAN, path: Path, name: str) -> dict[str, Callable[[], Picture]]:
    """The picture that a file holds, or each of its stack."""
    several = path.suffix.lower() == ".npz"
    if path.suffix.lower() == ".npy":
        shape = next(iter(arrays.open(path).values())).shape
        several = len(shape) > 3 or (len(shape) == 3 and shape[2] > 4 and shape[2] != model.space.shape[2])
    return _stack(path, name) if several else {name: functools.partial(images.read, path)}


def _stack(spec: PathLike, name: str) -> dict[str, Callable[[], Picture]]:
    parts = datasets.open(spec)
    return {
        f"{name}{f'/{part}' * (len(parts) > 1)}[{i}]": functools.partial(_picture, pictures, i)
        for part, pictures in parts.items()
        for i in range(len(pictures))
    }


def _picture(pictures: Images, index: int) -> Picture:
    return Picture(pictures.whole(index))


def _read(model: BiGAN, inputs: list[_Input], report: Report) -> Iterator[tuple[list[str], list[np.ndarray]]]:
    """Groups of framed pictures, with their names. It is a `UserError` if none can be read."""
    size = 1 if model.selection.crop else 4 * model.batch_size

    def attempt(item: _Input) -> np.ndarray | str:
        try:
            picture = item.read()
        except UserError as error:
            return str(error)
        try:
            return encoding.frame(model, picture)
        except UserError as error:
            return f"{item.name}: {error}"

    runs = [inputs[i : i + min(size, 16)] for i in range(0, len(inputs), min(size, 16))]
    threads = 2 if model.selection.crop else THREADS  # whole photos take room
    results = itertools.chain.from_iterable(
        prefetch(lambda run: list(map(attempt, run)), runs, threads, threads)
    )

    def usable() -> Iterator[tuple[str, np.ndarray]]:
        for item, result in zip(tqdm(inputs, unit="picture", delay=2), results, strict=True):
            if isinstance(result, str):
                report.failed.append(result)
            else:
                yield item.name, result

    remaining, anything = usable(), False
    while group := list(itertools.islice(remaining, size)):
        anything = True
        yield [name for name, _ in group], [pixels for _, pixels in group]
    require(anything, listing("no picture could be read", report.failed))
