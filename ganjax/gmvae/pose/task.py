"""Pose tracks as a run's data."""

import dataclasses
import logging
import zlib
from pathlib import Path

import numpy as np

from ganjax import config
from ganjax.data.source import digest
from ganjax.gmvae.inputs import Inputs
from ganjax.gmvae.pose import features, recordings
from ganjax.gmvae.pose.preparation import Preparation, Settings
from ganjax.gmvae.pose.study import Study
from ganjax.gmvae.sources import Examples
from ganjax.gmvae.tasks import Judging
from ganjax.training import Splits
from ganjax.types import PathLike, listing, require

SIMULATED = "simulated"
"""The built-in data: four simulated mice, two minutes each, with their true behaviours as labels."""
log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PoseTracks(Judging):
    """A file of tracks, or a folder of them. A window's label is its recording's group."""

    fps: float | None = None
    metadata: str | None = config.free(None)
    """A table of each recording's `file`, `fps`, `group` and `animal`."""
    settings: Settings = dataclasses.field(default=Settings(), metadata={"inline": True})
    hold_out: float = 0.1

    def __post_init__(self) -> None:
        require(0 <= self.hold_out <= 0.5, f"hold_out must be from 0 to 0.5, not {self.hold_out}")

    def open(self, data: str, validation: str | None) -> Splits:
        train, held_out = _open(data, self.fps, self.metadata, self.settings).hold_out(
            0 if validation else self.hold_out
        )
        if validation:
            held_out = open_like(validation, train.inputs, self.fps, self.metadata)
        return Splits(train, digest([self._facts(x) for x in (data, validation) if x]), held_out)

    def _facts(self, data: str) -> object:
        """What the files hold. The last bits of the features differ from machine to machine."""
        if data == SIMULATED:
            return data
        found = recordings.find([data], self.fps, self.metadata)
        return [(zlib.crc32(r.path.read_bytes()), float(r.fps), r.group) for r in found]


def open_like(data: PathLike, inputs: Inputs, fps: float | None, metadata: PathLike | None) -> Examples:
    """The tracks' windows, prepared as for a model with these inputs."""
    assert inputs.pose is not None
    if fps is None and metadata is None and data != SIMULATED and (fps := inputs.pose.fps):
        log.info("taking %s to have %g frames a second, as the training data had", data, fps)
    return _open(data, fps, metadata, inputs.pose)


def windows(study: Study) -> Examples:
    """The study's windows, labelled by group if it has groups."""
    groups = [cleaned.recording.group for cleaned in study.recordings]
    classes = tuple(sorted(set(groups) - {""}))
    labels = [classes.index(group) if group else -1 for group in groups]
    return _labelled(study, np.repeat(labels, [len(cleaned.known) for cleaned in study.recordings]), classes)


def _labelled(study: Study, labels: np.ndarray, classes: tuple[str, ...]) -> Examples:
    found = features.windows(
        study.recordings, study.preparation, labels.astype(np.int32) if classes else None
    )
    return dataclasses.replace(found, inputs=dataclasses.replace(found.inputs, classes=classes))


def _open(
    data: PathLike, fps: float | None, metadata: PathLike | None, how: Settings | Preparation
) -> Examples:
    if data == SIMULATED:
        return _simulated(how)
    study = Study.of(recordings.find([data], fps, metadata), how)
    require(not study.failed, listing("some recordings cannot be used", study.failed.values()))
    return windows(study)


def _simulated(how: Settings | Preparation) -> Examples:
    from ganjax.gmvae.pose.simulation import BEHAVIOURS, simulate

    made = {f"mouse_{seed}": simulate(120, 30, seed=seed) for seed in range(4)}
    mice = [recordings.Recording(Path(name), name, 30, name) for name in made]
    study = Study.of(mice, how, lambda recording: made[recording.name][0])
    frames = (np.arange(len(study.recordings[0].known)) * 30 / study.preparation.rate).astype(int)
    return _labelled(study, np.concatenate([states[frames] for _, states in made.values()]), BEHAVIOURS)
