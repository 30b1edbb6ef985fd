"""A set of recordings, cleaned alike, and each frame's cluster in them."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy import ndimage

from ganjax.gmvae import scores
from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.pose import features, skeleton
from ganjax.gmvae.pose.cleaning import Cleaned, clean
from ganjax.gmvae.pose.preparation import Preparation, Settings
from ganjax.gmvae.pose.recordings import Recording
from ganjax.gmvae.pose.survey import Survey
from ganjax.gmvae.sources import stretches
from ganjax.io.tracks import Tracks
from ganjax.jobs import Report, Source
from ganjax.types import listing, require

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    preparation: Preparation
    recordings: list[Cleaned]
    failed: dict[Source, str]
    """A message for each file that could not be used."""

    @classmethod
    def of(
        cls,
        recordings: Sequence[Recording],
        how: Settings | Preparation,
        read: Callable[[Recording], Tracks] = Recording.read,
        report: Report | None = None,
    ) -> Self:
        """Reads and cleans all that can be, as a model's preparation says or as suits them."""
        settings, report = how.settings if isinstance(how, Preparation) else how, report or Report()

        def survey(recording: Recording) -> Survey:
            return Survey.of(recording, read(recording), settings)

        def any_left(found: list) -> None:
            messages = list(report.failed.values())
            require(
                found, messages[0] if len(messages) == 1 else listing("no recording can be used", messages)
            )

        surveys = [found for x in recordings if (found := report.attempt(x.path, survey, x))]
        any_left(surveys)
        preparation = how if isinstance(how, Preparation) else skeleton.choose(surveys, settings)
        cleaned: list[Cleaned] = []
        while surveys:  # so that each is freed once it is cleaned
            cleaned += filter(
                None, [report.attempt(surveys[0].recording.path, clean, surveys.pop(0), preparation)]
            )
        any_left(cleaned)
        for one in cleaned:
            log.info(listing(one.recording.name, one.notes))
        return cls(preparation, cleaned, report.failed)


@dataclasses.dataclass(frozen=True, eq=False)
class Labelled:
    """A recording's results, with a row for each frame of its file."""

    cleaned: Cleaned
    clusters: np.ndarray
    """-1 where unknown."""
    confidence: np.ndarray
    codes: np.ndarray
    """NaN where unknown, as is the confidence."""

    @property
    def recording(self) -> Recording:
        return self.cleaned.recording


def label(model: Clusterer, cleaned: Cleaned, piece: int = 1 << 16) -> Labelled:
    """The recording's results. It is taken in overlapping pieces of so many frames, to bound memory."""
    preparation = model.inputs.pose
    assert preparation is not None
    count, margin, pieces = len(cleaned.known), 2 * preparation.length, []
    for start in range(0, count, piece):
        some = slice(max(start - margin, 0), start + piece + margin)
        part = dataclasses.replace(cleaned, points=cleaned.points[some], known=cleaned.known[some])
        pieces.append([x[start - some.start :][:piece] for x in _label_frames(model, part, preparation)])
    clusters, confidence, codes = map(np.concatenate, zip(*pieces, strict=True))

    # A file's frame lies between two resampled ones, and takes the nearer that has a cluster.
    times = np.arange(len(cleaned.seen)) * preparation.rate / cleaned.recording.fps
    nearer, before, after = (
        np.minimum(f(times).astype(int), count - 1) for f in (np.rint, np.floor, np.ceil)
    )
    rows = np.where(clusters[nearer] >= 0, nearer, before + after - nearer)
    clusters, confidence, codes = clusters[rows], confidence[rows], codes[rows]
    clusters[~cleaned.seen], confidence[~cleaned.seen], codes[~cleaned.seen] = -1, np.nan, np.nan
    return Labelled(cleaned, clusters, confidence, codes)


def _label_frames(model: Clusterer, cleaned: Cleaned, preparation: Preparation) -> tuple[np.ndarray, ...]:
    """A frame's code is that of the window around it, and its probabilities the mean over windows near it."""
    count, length, done = len(cleaned.known), preparation.length, 0
    codes = np.full((count, model.autoencoder.latent), np.nan, np.float32)
    clusters, confidence = np.full(count, -1), np.full(count, np.nan, np.float32)
    spans = [(start, stop) for start, stop in stretches(cleaned.known) if stop - start >= length]
    found = scores.over(features.windows([cleaned], preparation), model) if spans else {}
    for start, stop in spans:
        nearest = done + np.clip(np.arange(stop - start) - length // 2, 0, stop - start - length)
        shares = ndimage.uniform_filter1d(found["probabilities"][nearest], length | 1, 0, mode="nearest")
        clusters[start:stop], confidence[start:stop] = shares.argmax(1), shares.max(1).clip(0, 1)
        codes[start:stop] = found["code"][nearest]
        done += stop - start - length + 1
    return clusters, confidence, codes
