"""Clips of square frames: videos, folders of frames, and strips of frames side by side."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ganjax.data import framing, layout
from ganjax.data.images import OnDemand
from ganjax.data.layout import SPLITS, Split
from ganjax.data.source import digest
from ganjax.io import delimited, files, images, video
from ganjax.nn.resize import bicubic
from ganjax.types import Batch, PathLike, naming, require

INDEX = "index.csv"


@dataclasses.dataclass(frozen=True, eq=False)
class Clip:
    """Frames are (size, size, 3) uint8: the middle of the stored ones, scaled."""

    name: str
    count: int
    frames: Callable[[], Iterable[np.ndarray]]
    """All of them, streamed."""
    pick: Callable[[Sequence[int]], Iterable[np.ndarray]]
    """Some of them, without decoding the rest."""
    checksum: int = 0
    poses: np.ndarray | None = None
    """(count, 3): each frame's yaw, pitch and roll in degrees, if known."""

    @classmethod
    def of(cls, name: str, pixels: np.ndarray, checksum: int = 0, poses: np.ndarray | None = None) -> "Clip":
        """A clip whose frames are in memory."""
        return cls(name, len(pixels), lambda: pixels, lambda indices: pixels[list(indices)], checksum, poses)

    def in_memory(self) -> "Clip":
        pixels = np.stack(list(self.frames()))
        require(
            self.poses is None or len(pixels) == self.count, f"{self.name} has frames that cannot be decoded"
        )
        return self.of(self.name, pixels, self.checksum, self.poses)


def square(picture: images.Picture, size: int) -> np.ndarray:
    """A picture as a frame."""
    return framing.conform(picture, (size, size), 3, np.uint8)


def video_frames(opened: video.Video, size: int) -> Iterator[np.ndarray]:
    return (_displayed(opened, pixels, size) for pixels in opened.frames())


def _displayed(opened: video.Video, pixels: np.ndarray, size: int) -> np.ndarray:
    if (aspect := opened.display.aspect) != 1:
        pixels = bicubic(pixels, len(pixels), round(pixels.shape[1] * aspect))
    return square(images.from_array(pixels), size)


def open_frames(path: Path, size: int) -> Clip:
    """The clip in a video, a folder or a strip."""
    require(path.exists(), f"{path}: no such file or folder")
    return (_folder if path.is_dir() else _video if video.is_video(path) else _strip)(path, size)


def open_clip(path: Path, size: int) -> Clip:
    """The same, with the poses in the CSV file of the same name if there is one."""
    clip = open_frames(path, size)
    require(clip.count > 1, f"{path} has {clip.count} frame(s); a clip needs two")
    labels = path.with_name(f"{path.name if path.is_dir() else path.stem}.csv")
    return dataclasses.replace(clip, poses=_poses(labels, clip.count)) if labels.is_file() else clip


def _video(path: Path, size: int) -> Clip:
    with video.open(path) as opened:
        index = opened.index()

    def frames() -> Iterator[np.ndarray]:
        with video.open(path) as opened:
            yield from video_frames(opened, size)

    def pick(indices: Sequence[int]) -> list[np.ndarray]:
        with video.open(path) as opened:
            return [_displayed(opened, pixels, size) for pixels in opened.pick(index, indices)]

    return Clip(str(path), len(index), frames, pick, path.stat().st_size)


def _folder(path: Path, size: int) -> Clip:
    def numbered(frame: Path) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", frame.name)]

    paths = sorted((p for p in files.find(path, images.SUFFIXES) if p.parent == path), key=numbered)
    require(paths, f"{path} holds no frames")

    def frame(index: int) -> np.ndarray:
        return square(images.read(paths[index]), size)

    checksum = sum(p.stat().st_size for p in paths)
    return Clip(
        str(path), len(paths), lambda: map(frame, range(len(paths))), lambda i: list(map(frame, i)), checksum
    )


def _strip(path: Path, size: int) -> Clip:
    height, width, _ = images.read(path).pixels.shape
    require(width % height == 0, f"{path} is {width}x{height}, not a strip of square frames side by side")

    def pick(indices: Iterable[int]) -> list[np.ndarray]:
        strip = images.read(path)
        parts = np.hsplit(strip.pixels, width // height)
        return [square(dataclasses.replace(strip, pixels=parts[i]), size) for i in indices]

    return Clip(str(path), width // height, lambda: pick(range(width // height)), pick, path.stat().st_size)


def _table(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, and its cells in these columns."""
    rows = delimited.rows(path, lambda cells: {*columns} <= {*map(str.lower, cells)}, ", ".join(columns))
    header = [cell.strip().lower() for cell in next(rows)[1]]
    for line, cells in rows:
        require(not any(map(str.strip, cells[len(header) :])), f"line {line} has more cells than the header")
        padded = cells + [""] * len(header)
        yield line, [padded[header.index(column)].strip() for column in columns]


def _poses(path: Path, count: int) -> np.ndarray:
    numbers = delimited.Numbers()
    with naming(path):
        poses = np.array([numbers(*row) for row in _table(path, ("yaw", "pitch", "roll"))], np.float32)
        require(len(poses) == count, f"it has {len(poses)} rows, but its clip has {count} frames")
        require((abs(poses) <= 180).all(), "every angle must be given, in degrees from -180 to 180")
    return poses


def open(spec: PathLike, size: int, without: PathLike | None = None) -> dict[Split, list[Clip]]:
    """The clips at any depth in a folder, by part: as its index.csv says, or its subfolders' names.

    `without` is a file or folder within it that is not to be trained on.
    """
    root = Path(spec).expanduser()
    if not root.is_dir():
        return {"train": [open_clip(root, size)]}
    paths = {path.relative_to(root).as_posix(): path for path in _find(root)}
    require(paths, f"{spec} holds no videos, folders of frames or strips")
    listed = (root / INDEX).is_file()
    parts = _listed_parts(root / INDEX, paths) if listed else _named_parts(root, paths, without)
    names = list(parts)
    opened = OnDemand(lambda i: open_clip(paths[names[i]], size))[np.arange(len(names))]
    found: dict[Split, list[Clip]] = {}
    for clip, part in zip(opened, parts.values(), strict=True):
        found.setdefault(part, []).append(clip)
    return found


def _find(root: Path) -> list[Path]:
    """Pictures are strips if a folder's first is shaped like one, and otherwise their folder's frames."""
    found: list[Path] = []
    pictures: dict[Path, list[Path]] = {}
    for path in files.find(root, (*video.SUFFIXES, *images.SUFFIXES)):
        (found if video.is_video(path) else pictures.setdefault(path.parent, [])).append(path)
    with_videos = {path.parent for path in found}
    for folder, paths in pictures.items():
        height, width, _ = images.read(paths[0]).pixels.shape
        if width % height == 0 and width >= 3 * height:  # films are shot at 2:1
            found += paths
        elif folder not in with_videos:  # pictures beside videos are thumbnails
            found.append(folder)
    return sorted(found)


def _named_parts(root: Path, paths: dict[str, Path], without: PathLike | None) -> dict[str, Split]:
    # A folder of frames may itself be named for a part, so a file within it stands for it.
    names = {path / "frame" if path.is_dir() else path: name for name, path in paths.items()}
    found = layout.of_folder(root, names, without)
    return {names[path]: part for part, members in found.items() for path in members}


def _listed_parts(index: Path, names: Iterable[str]) -> dict[str, Split]:
    parts: dict[str, Split] = {}
    unlisted = {unicodedata.normalize("NFC", name): name for name in names}  # macOS decomposes accents
    with naming(index):
        for line, (typed, part) in _table(index, ("file", "split")):
            name = unicodedata.normalize("NFC", typed.replace("\\", "/"))
            require(name in unlisted, f"line {line}: {name!r} is not a clip here, or is repeated")
            require(part.lower() in SPLITS, f"line {line}: {part!r} is not train, validation or test")
            parts[unlisted.pop(name)] = SPLITS[part.lower()]
        require(not unlisted, f"it does not list {', '.join(sorted(unlisted)[:5])}")
    return dict(sorted(parts.items()))


class Pairs:
    """A source of two frames from one clip. Every frame drives once an epoch, from a random source frame."""

    precise = False

    def __init__(self, clips: Sequence[Clip], size: int) -> None:
        self.size, self.posed = size, all(clip.poses is not None for clip in clips)
        unposed = [clip.name for clip in clips if clip.poses is None]
        require(len(unposed) in (0, len(clips)), f"some clips have poses, but not {', '.join(unposed[:5])}")
        self._kept = sum(clip.count for clip in clips) * size * size * 3 <= framing.MEMORY_BYTES
        self.clips = OnDemand(lambda i: clips[i].in_memory())[np.arange(len(clips))] if self._kept else clips
        self._starts = np.cumsum([0, *(clip.count for clip in self.clips)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, indices: np.ndarray, seeds: np.ndarray) -> Batch:
        """`frames` is (count, 2, size, size, 3), source then driver, and `poses` (count, 2, 3) if known."""
        numbers = np.searchsorted(self._starts, indices, side="right") - 1
        clips, drivers = [self.clips[n] for n in numbers], indices - self._starts[numbers]
        pairs = [
            [int(seed) % clip.count, int(i)] for clip, seed, i in zip(clips, seeds, drivers, strict=True)
        ]
        decode, rows = OnDemand(lambda i: clips[i].pick(pairs[i])), np.arange(len(clips))
        batch = {"frames": np.array(list(map(decode.make, rows.tolist())) if self._kept else decode[rows])}
        poses = [clip.poses[pair] for clip, pair in zip(clips, pairs, strict=True) if clip.poses is not None]
        return batch | {"poses": np.array(poses)} if self.posed else batch


def fingerprint(clips: Sequence[Clip]) -> str:
    facts = [(c.count, c.checksum, c.poses is not None and c.poses.round(2).tolist()) for c in clips]
    return f"{len(clips)}-{digest(facts)}"
