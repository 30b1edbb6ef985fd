"""Where a run's scalars and pictures go."""

import contextlib
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from ganjax.io import files, images
from ganjax.types import require
from ganjax.viz import curves

METRICS = "metrics.jsonl"


class Writer(Protocol):
    """The part of clu's `MetricWriter` that the loop uses.

    Steps count from the start of the run, and names are `stage/name`.
    """

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None: ...

    def write_images(self, step: int, images: Mapping[str, np.ndarray], /) -> None: ...

    def flush(self) -> None: ...


class FolderWriter:
    """Writes metrics.jsonl, curves.png, TensorBoard events and each stage's pictures."""

    def __init__(self, folder: Path, resume_at: int) -> None:
        """Forgets what was logged after step `resume_at`, since those steps will be taken again."""
        self._folder, self._log = folder, folder / METRICS
        self._rows = [row for row in read_rows(self._log) if 0 < resume_at >= row["step"]]
        files.write(self._log, "".join(json.dumps(row) + "\n" for row in self._rows).encode())
        # `SummaryWriter` writes from a thread, and waits for it for ever once a full disk has killed it.
        with files.writing(folder):
            self._board = EventsWriter(str(folder.resolve() / "events"))
        self._event(resume_at + 1, session_log=SessionLog(status=SessionLog.START))

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        row: dict[str, Any] = {"step": step}
        for tag, value in scalars.items():
            row["stage"], name = tag.split("/", 1)
            row[name] = value
        self._rows.append(row)
        with files.writing(self._log), self._log.open("a") as file:
            file.write(json.dumps(row) + "\n")
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._event(step, summary=Summary(value=values))

    def write_images(self, step: int, pictures: Mapping[str, np.ndarray], /) -> None:
        for tag, pixels in pictures.items():
            stage, name = tag.split("/", 1)
            path = self._folder / stage / "pictures" / f"{name}_{step:07d}.png"
            images.write(path, images.Picture(pixels))
            height, width, channels = pixels.shape
            image = Summary.Image(
                height=height, width=width, colorspace=channels, encoded_image_string=path.read_bytes()
            )
            self._event(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def flush(self) -> None:
        curves.plot(self._rows, self._folder / "curves.png")

    def close(self) -> None:
        with contextlib.suppress(OSError):  # every event was flushed, or its failure raised
            self._board.close()

    def _event(self, step: int, **content: Any) -> None:
        with files.writing(self._folder):
            self._board.write_event(Event(wall_time=time.time(), step=step, **content))
            self._board.flush()


def read_rows(path: Path) -> list[dict[str, Any]]:
    """The rows of a metrics.jsonl, less a last one that was cut short."""
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(keepends=True) if path.exists() else [], 1):
        try:
            row = json.loads(line)
            rows.append(row | {"step": int(row["step"]), "stage": row["stage"]})
        except (ValueError, KeyError, TypeError):
            torn = not line.endswith(b"\n")  # by a kill in the middle of a write
            require(
                torn or not line.strip(),
                f"line {number} of {path} is not a row of metrics; mend or delete it",
            )
    return rows
