"""The files of a job's folder: their names, what each depends on, and how it is written."""

import dataclasses
import functools
import importlib.metadata
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ganjax import config, jobs
from ganjax.gmvae.pose import clips, description, report, stability
from ganjax.gmvae.pose.clips import Footage
from ganjax.gmvae.pose.labelling import Labelled
from ganjax.gmvae.pose.tables import NAMES, Tables
from ganjax.io import sheets
from ganjax.jobs import Output

MODEL, SUMMARY, REPORT, SETTINGS = "model.safetensors", "summary.csv", "report.html", "settings.json"
TABLES, CLIP = {name: f"tables/{name}.csv" for name in NAMES}, "clips/cluster_{}.mp4"
_CODES = ".embeddings.npy"
Writers = dict[Output, Callable[[Path], object]]


def paths(out: Path, name: str) -> tuple[Path, Path]:
    """A recording's table of frames, and its codes."""
    return out / f"{name}.csv", out / f"{name}{_CODES}"


def earlier(out: Path) -> list[Path]:
    """The files there that not every job has: those of its recordings, its tables and its clips."""
    names = (path.name.removesuffix(_CODES) for path in out.glob(f"[!.]*{_CODES}"))
    found = [path for name in names for path in paths(out, name)] + [out / x for x in TABLES.values()]
    return [*filter(Path.exists, found), *out.glob(CLIP.format("*"))]


@dataclasses.dataclass(frozen=True, eq=False)
class Folder:
    """All that a job writes, but for the model."""

    out: Path
    tables: Tables
    animals: Sequence[str] | None
    """Those that the user chose."""
    labels: dict[str, int]
    """The checksum of each recording's file of labels."""
    footage: dict[str, Footage]
    failures: list[str]

    def writers(self) -> Writers:
        """Each output, and what writes it at a path."""
        found, partial = Writers(), functools.partial
        for result in self.tables.results:
            x = result.recording
            how = jobs.digest(self._how, x.fps)
            table, codes = (Output(path, [x.path], how) for path in paths(self.out, x.name))
            found[codes] = partial(np.save, arr=result.codes)  # first, since `earlier` goes by it
            found[table] = partial(_write_frames, result)
        found[self._shared(SUMMARY)] = partial(self._write_table, "usage")
        for name in self.tables.names:
            found[self._shared(TABLES[name], self.labels)] = partial(self._write_table, name)
        found[self._shared(SETTINGS)] = self._write_settings
        found[self._shared(REPORT, self.labels, list(self._filmed), self.failures)] = self._write_page

        # Videos are too large to checksum.
        videos = [(name, x.path.name, x.path.stat().st_size) for name, x in self.footage.items()]
        for cluster, examples in self._filmed.items():
            write = partial(clips.write, examples, self.footage, self.tables.model.inputs.pose)
            found[self._shared(CLIP.format(cluster), videos)] = write
        return found

    @property
    def _how(self) -> str:
        return jobs.digest(self.tables.model.checksum, self.animals)

    @functools.cached_property
    def _recordings(self) -> list[dict[str, object]]:
        fields = "name", "fps", "animal", "group"
        return [{field: getattr(r.recording, field) for field in fields} for r in self.tables.results]

    @functools.cached_property
    def _filmed(self) -> dict[int, list[description.Example]]:
        """Each cluster's typical bouts among the recordings that have a video."""
        results = [result for result in self.tables.results if result.recording.name in self.footage]
        found = description.examples(results, self.tables.model.clusters) if results else []
        return {cluster: examples for cluster, examples in enumerate(found) if examples}

    def _shared(self, name: str, *facts: object) -> Output:
        """An output that is made from all the recordings."""
        sources = [result.recording.path for result in self.tables.results]
        return Output(self.out / name, sources, jobs.digest(self._how, self._recordings, *facts))

    def _write_table(self, name: str, path: Path) -> None:
        header, *rows = self.tables.rows(name)
        sheets.write(path, header, rows)

    def _write_settings(self, path: Path) -> None:
        facts = {
            "ganjax": next((x.version for x in importlib.metadata.distributions(name="ganjax")), None),
            "fit": stability.record(self.tables.model) or None,
            "preparation": config.describe(self.tables.model.inputs.pose),
            "animals": self.animals,
            "recordings": self._recordings,
        }
        path.write_text(json.dumps(facts, indent=2), "utf-8")

    def _write_page(self, path: Path) -> None:
        page = report.render(self.tables, {c: CLIP.format(c) for c in self._filmed}, self.failures)
        path.write_bytes(page.encode(errors="backslashreplace"))


def _write_frames(result: Labelled, path: Path) -> None:
    confidence = np.round(result.confidence.astype(np.float64), 4)
    rows = zip(itertools.count(result.cleaned.first_frame), result.clusters.tolist(), confidence.tolist())
    sheets.write(path, ("frame", "cluster", "confidence"), rows)
