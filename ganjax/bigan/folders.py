"""Encoding and examining files: reading overlaps the networks, and a bad file stops nothing."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ganjax import jobs
from ganjax.bigan import detection, encoding
from ganjax.bigan.inputs import Input, Inputs
from ganjax.bigan.model import BiGAN
from ganjax.io import files, images, sheets
from ganjax.io.images import Picture
from ganjax.io.threads import THREADS, prefetch
from ganjax.jobs import Job, Output, Report
from ganjax.types import PathLike, require
from ganjax.weights import Model


@dataclasses.dataclass(kw_only=True)
class Verdicts(Report):
    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    """By each picture's name."""
    threshold: float = math.inf

    @property
    def anomalous(self) -> list[str]:
        return [name for name, score in self.scores.items() if score > self.threshold]


def encode_files(model: Model | PathLike, inputs: PathLike | Sequence[PathLike], out: PathLike) -> Report:
    """Writes an .npz file with a row for each picture in `names`, `codes` and `features`.

    A conditional model adds `classes`, the class that it infers.
    """
    bigan, path, job = BiGAN.expect(model), files.local(out), Job("encode")
    require(path.suffix == ".npz" and not path.is_dir(), f"{out}: the output must be a file ending in .npz")
    found = Inputs.gather(job, bigan, inputs)
    output = Output(path, found.sources(), jobs.digest(bigan.checksum, found.base), named=True)
    job.outputs.plan([output], found.unreadable)

    def encode(framed: list[np.ndarray]) -> list[dict[str, np.ndarray]]:
        codes, features, labels = encoding.encode_framed(bigan, framed)
        classes = {"classes": np.array(bigan.space.classes)[labels]} if bigan.space.classes else {}
        return _rows({"codes": codes, "features": features} | classes)

    unchanged, stored = job.outputs.unchanged(output)[0], {}
    if unchanged:
        with np.load(path) as file:
            stored = {str(row.pop("names")): row for row in _rows(dict(file))}
    known = {x.name: stored[x.name] for x in found.all if x.source in unchanged and x.name in stored}
    rows = known | {x.name: row for x, row in found.results(encode, known)}

    done = found.those_in(rows)
    output = dataclasses.replace(output, sources=found.sources(done))
    if len(rows) > len(known) or not job.outputs.current(output):
        columns = {key: np.array([rows[x.name][key] for x in done]) for key in rows[done[0].name]}
        with job.outputs.write(output) as temporary:
            np.savez(temporary, allow_pickle=False, names=[x.name for x in done], **columns)
    for x in done:
        job.done(x.key, path, earlier=x.name in known)
    return job.report


def examine_files(
    model: Model | PathLike,
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    false_alarms: float | None = None,
    maps: bool = True,
    overwrite: bool = False,
) -> Verdicts:
    """Writes `scores.csv` in the folder `out`, and each picture's heat map as `maps/NAME.png`.

    Args:
        overwrite: lets the results replace those of other inputs, and files that ganjax did not write.
    """
    bigan, folder, job = BiGAN.expect(model), files.fetch(out), Job("anomalies", overwrite=overwrite)
    found, settings = Inputs.gather(job, bigan, inputs, outside=folder / "maps"), jobs.digest(bigan.checksum)
    threshold = detection.threshold(bigan, false_alarms)
    table = Output(folder / "scores.csv", found.sources(), jobs.digest(settings, threshold, found.base))
    heat_maps = {x.name: Output(folder / "maps" / f"{x.name}.png", [x.source], settings) for x in found.all}
    known = {name: entry.note for name, output in heat_maps.items() if (entry := job.outputs.current(output))}
    kept = [output for name, output in heat_maps.items() if maps or name in known]
    job.outputs.plan([table, *kept], found.unreadable, earlier=folder.glob("maps/**/[!.]*.png"))
    if not maps:
        unchanged, stored = job.outputs.unchanged(table)
        known |= {x.name: stored[x.name] for x in found.all if x.source in unchanged and x.name in stored}

    def write_map(x: Input, finding: detection.Finding) -> None:
        with job.outputs.write(heat_maps[x.name], finding.score, durable=False) as path:
            images.write(path, Picture(detection.heat_map(bigan, finding.map)))

    def finish(result: tuple[Input, detection.Finding]) -> tuple[Input, detection.Finding]:
        job.attempt(result[0].key, write_map, *result)
        return result

    findings = found.results(lambda framed: detection.examine_framed(bigan, framed, threshold), known)
    finished = prefetch(finish, findings, THREADS, THREADS) if maps else findings
    scores = known | {x.name: finding.score for x, finding in finished}

    done = found.those_in(scores)
    scores, table = (
        {x.name: scores[x.name] for x in done},
        dataclasses.replace(table, sources=found.sources(done)),
    )
    if not (entry := job.outputs.current(table)) or entry.note != scores:
        with job.outputs.write(table, scores) as path:
            rows = ((name, score, score > threshold) for name, score in scores.items())
            sheets.write(path, ("name", "score", "anomalous"), rows)
    for x in done:
        if x.key not in job.report.failed:
            job.done(x.key, table.path, earlier=x.name in known)
    return Verdicts(**vars(job.report), scores=scores, threshold=threshold)


def _rows(columns: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
