"""A lab's whole job: files of tracks in; each frame's cluster, a summary and a report out."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ganjax import config, jobs
from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.pose import recordings, report, summary
from ganjax.gmvae.pose.preparation import CLASSES, Preparation
from ganjax.gmvae.pose.recordings import Recording
from ganjax.gmvae.pose.study import Labelled, Study, label
from ganjax.io import files, sheets, tensors
from ganjax.jobs import Job, Output, Report
from ganjax.types import PathLike, UserError, listing, require
from ganjax.weights import Model
from ganjax.weights.model import restore

MODEL, SUMMARY, REPORT = "model.safetensors", "summary.csv", "report.html"
_TABLE, _CODES, _FIT = ".csv", ".embeddings.npy", ".ganjax-fit"
Writer = Callable[[Path], object]


@dataclasses.dataclass(kw_only=True)
class Outcome(Report):
    model: Clusterer
    results: dict[str, Labelled]
    """By each recording's name, which its files bear."""
    files: list[Path]
    """All that the folder holds of this job."""


def cluster_files(
    inputs: Sequence[PathLike],
    out: PathLike,
    *,
    fps: float | None = None,
    metadata: PathLike | None = None,
    model: Model | PathLike | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Outcome:
    """Fits clusters to the recordings, or takes a model's, and writes the results into the folder `out`.

    Args:
        inputs: files of tracks, and folders of them.
        overwrite: lets the results replace those of other recordings, and files that ganjax did not write.
        settings: any of the recipe `gmvae`, such as `clusters` or `parts`. With a model, only `animals`.
    """
    job, out = Job("cluster", overwrite=overwrite), files.fetch(out)
    found = recordings.find(inputs, fps, metadata, functools.partial(job.find, outside=out))
    model = None if model is None else Clusterer.expect(model)
    # The model may be the folder's own, which is then an input and stays as it is.
    is_there = model is not None and _checksum(out / MODEL) == model.checksum
    _check(job, out, found, metadata, [SUMMARY, REPORT] + [MODEL] * (not is_there))
    for recording in found:
        job.outputs.stamps.of(recording.path)

    if model is None:
        model, study, how = _fit(job, out, found, settings)
    else:
        how = jobs.digest(model.checksum)
        study = Study.of(found, _preparation(model, settings), report=job.report)
    results = [x for one in study.recordings if (x := job.attempt(one.recording.path, label, model, one))]
    require(results, listing("no recording can be used", job.report.failed.values()))

    fitted = Output(out / MODEL, [one.recording.path for one in study.recordings], how)
    writers = ({} if is_there else {fitted: model.write}) | _writers(
        out, model, results, settings, job.report
    )
    due = job.outputs.plan(writers, earlier=_earlier(out))
    for output in due:
        with job.outputs.write(output) as path:
            writers[output](path)
    files.remove_folder(out / _FIT)

    redone = {output.path for output in due}
    for result in results:
        table, codes = _paths(out, result.recording.name)
        job.done(result.recording.path, table, earlier=not redone & {table, codes})
    paths = list(dict.fromkeys([out / MODEL, *(output.path for output in writers)]))
    by_name = {result.recording.name: result for result in results}
    return Outcome(**vars(job.report), model=model, results=by_name, files=paths)


def _check(job: Job, out: Path, found: list[Recording], metadata: PathLike | None, shared: list[str]) -> None:
    """Refuses, before any recording is read, a folder that the results may not go in."""
    outputs = [Output(out / name, [recording.path for recording in found]) for name in shared]
    outputs += [Output(path, [x.path]) for x in found for path in _paths(out, x.name)]
    # Beside x.h5 there may be the tracker's x.csv, which is not read but is just as precious.
    beside = out.is_dir() and any(x.path.exists() and out.samefile(x.path.parent) for x in found)
    require(not beside, f"{out} holds the tracks, whose names the results take; choose another --out")
    job.outputs.plan(outputs, [files.local(metadata)] if metadata else [], _earlier(out))


def _fit(
    job: Job, out: Path, found: list[Recording], settings: dict[str, Any]
) -> tuple[Clusterer, Study, str]:
    """The model, fitted only as far as it has not been before; the study; and the model's settings."""
    from ganjax.gmvae.pose import fitting  # labelling needs neither optax nor Orbax

    recipe = fitting.recipe(settings)
    study = Study.of(found, fitting.settings(recipe), report=job.report)
    used = [one.recording for one in study.recordings]
    how = jobs.digest(recipe, [(x.fps, job.outputs.stamps.of(x.path).checksum) for x in used])
    if job.outputs.current(Output(out / MODEL, [x.path for x in used], how)):
        return _load(out / MODEL, recipe), study, how
    return fitting.fit(recipe, study, out / _FIT / how), study, how


def _writers(
    out: Path, model: Clusterer, results: list[Labelled], settings: dict[str, Any], so_far: Report
) -> dict[Output, Writer]:
    """Each output but the model, and what writes it at a path."""

    def write_table(result: Labelled, path: Path) -> None:
        confidence = np.round(result.confidence.astype(np.float64), 4)
        rows = zip(itertools.count(result.cleaned.first_frame), result.clusters.tolist(), confidence.tolist())
        sheets.write(path, ("frame", "cluster", "confidence"), rows)

    def write_summary(path: Path) -> None:
        sheets.write(path, summary.COLUMNS, summary.rows(animals))

    def write_page(path: Path) -> None:
        path.write_bytes(report.render(model, results, animals, failures).encode(errors="backslashreplace"))

    writers: dict[Output, Writer] = {}
    how, used = jobs.digest(model.checksum, settings.get("animals")), [result.recording for result in results]
    for result, x in zip(results, used, strict=True):
        table, codes = (Output(path, [x.path], jobs.digest(how, x.fps)) for path in _paths(out, x.name))
        writers[codes] = functools.partial(np.save, arr=result.codes)  # first, since `_earlier` goes by it
        writers[table] = functools.partial(write_table, result)
    animals, failures = summary.by_animal(results, model.clusters), list(so_far.failed.values())
    sources, how = (
        [x.path for x in used],
        jobs.digest(how, [(x.name, x.fps, x.animal, x.group) for x in used]),
    )
    writers[Output(out / SUMMARY, sources, how)] = write_summary
    writers[Output(out / REPORT, sources, jobs.digest(how, failures))] = write_page
    return writers


def _paths(out: Path, name: str) -> tuple[Path, Path]:
    return out / f"{name}{_TABLE}", out / f"{name}{_CODES}"


def _earlier(out: Path) -> list[Path]:
    """The files of the recordings that the folder has results for."""
    names = (path.name.removesuffix(_CODES) for path in out.glob(f"[!.]*{_CODES}"))
    return [path for name in names for path in _paths(out, name) if path.exists()]


def _load(path: Path, user: object = None) -> Clusterer:
    return Clusterer.expect(restore(*tensors.read(path), (*CLASSES, *config.parts(user))))


def _checksum(path: Path) -> int | None:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return _load(path).checksum
    return None


def _preparation(model: Clusterer, settings: dict[str, Any]) -> Preparation:
    if model.inputs.pose is None:
        raise UserError(f"the model is for {model.inputs.summary}, not for pose tracks")
    require(model.prior, "the model is only pre-trained, and has no clusters yet")
    fixed = [f"--{name.replace('_', '-')}" for name in settings if name != "animals"]
    require(not fixed, f"a model's clusters and preprocessing are fixed; leave out {', '.join(fixed)}")
    return config.override(model.inputs.pose, {f"settings.{name}": x for name, x in settings.items()})
