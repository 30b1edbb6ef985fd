"""A lab's whole job: files of tracks in; each frame's cluster, a summary and a report out."""

import dataclasses
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ganjax import config
from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.pose import recordings, report, summary
from ganjax.gmvae.pose.preparation import Preparation
from ganjax.gmvae.pose.study import Labelled, Study, label
from ganjax.io import files, sheets
from ganjax.types import PathLike, UserError, require
from ganjax.weights import Model
from ganjax.weights.model import stored_kind

MODEL, SUMMARY, REPORT = "model.safetensors", "summary.csv", "report.html"


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    model: Clusterer
    results: dict[str, Labelled]
    """By each recording's name, which its files bear."""
    failed: dict[Path, str]
    """A message for each file that could not be used."""
    written: list[Path]


def cluster_files(
    inputs: Sequence[PathLike],
    out: PathLike,
    *,
    fps: float | None = None,
    metadata: PathLike | None = None,
    model: Model | None = None,
    **settings: Any,
) -> Outcome:
    """Fits clusters to the recordings, or takes a model's, and writes the results into the folder `out`.

    Args:
        inputs: files of tracks, and folders of them.
        settings: any of the recipe `gmvae`, such as `clusters` or `parts`. With a model, only `animals`.
    """
    out = Path(out).expanduser()
    found = recordings.find(inputs, fps, metadata, outside=out)
    _check_outputs(out, found, metadata)
    if model is None:
        from ganjax.gmvae.pose import fitting  # labelling needs neither optax nor Orbax

        recipe = fitting.recipe(settings)
        study = Study.of(found, fitting.settings(recipe))
        model = fitting.fit(recipe, study)
    else:
        model = Clusterer.expect(model)
        study = Study.of(found, _preparation(model, settings))
    _save(model, out / MODEL)

    written = [out / MODEL]
    results = {cleaned.recording.name: label(model, cleaned) for cleaned in study.recordings}
    for name, result in results.items():
        table, codes = _paths(out, name)
        confidence = np.round(result.confidence.astype(np.float64), 4)
        rows = zip(itertools.count(result.cleaned.first_frame), result.clusters.tolist(), confidence.tolist())
        sheets.write(table, ("frame", "cluster", "confidence"), rows)
        with files.atomic(codes) as temporary:
            np.save(temporary, result.codes)
        written += [table, codes]
    animals = summary.by_animal(list(results.values()), model.clusters)
    sheets.write(out / SUMMARY, summary.COLUMNS, summary.rows(animals))
    page = report.render(model, list(results.values()), animals, list(study.failed.values()))
    files.write(out / REPORT, page.encode(errors="backslashreplace"))
    return Outcome(model, results, study.failed, [*written, out / SUMMARY, out / REPORT])


def _save(model: Clusterer, path: Path) -> None:
    """Leaves a file that already holds the model alone, since it may be the one that was given."""
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch, MODEL))
        content = Path(scratch, MODEL).read_bytes()
    if not path.is_file() or path.read_bytes() != content:
        files.write(path, content)


def _paths(out: Path, name: str) -> tuple[Path, Path]:
    return out / f"{name}.csv", out / f"{name}.embeddings.npy"


def _check_outputs(out: Path, found: Sequence[recordings.Recording], metadata: PathLike | None) -> None:
    require(out.is_dir() or not out.exists(), f"{out} is a file; --out names a folder")
    inputs = [*(recording.path for recording in found), *([Path(metadata).expanduser()] if metadata else [])]
    tables = (path for recording in found for path in _paths(out, recording.name))
    files.check_outputs([out / SUMMARY, out / REPORT, *tables], inputs)
    trained = any((out / name).exists() for name in ("config.json", "checkpoints"))
    require(not trained, f"{out} is a training run's folder; choose another --out")
    foreign = (out / MODEL).exists() and stored_kind(out / MODEL) != Clusterer.kind
    require(not foreign, f"{out} holds a model that is not an earlier job's; choose another --out")
    # Beside x.h5 there may be the tracker's x.csv, which is not read but is just as precious.
    for recording in found:
        beside = out.exists() and recording.path.parent.exists() and out.samefile(recording.path.parent)
        require(not beside, f"{out} holds the tracks, whose names the results take; choose another --out")


def _preparation(model: Clusterer, settings: dict[str, Any]) -> Preparation:
    if model.inputs.pose is None:
        raise UserError(f"the model is for {model.inputs.summary}, not for pose tracks")
    require(model.prior, "the model is only pre-trained, and has no clusters yet")
    fixed = [f"--{name.replace('_', '-')}" for name in settings if name != "animals"]
    require(not fixed, f"a model's clusters and preprocessing are fixed; leave out {', '.join(fixed)}")
    return config.override(model.inputs.pose, {f"settings.{name}": x for name, x in settings.items()})
