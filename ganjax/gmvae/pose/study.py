"""A set of recordings, cleaned alike."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Self

from ganjax.gmvae.pose import skeleton
from ganjax.gmvae.pose.cleaning import Cleaned, clean
from ganjax.gmvae.pose.preparation import Preparation, Settings
from ganjax.gmvae.pose.recordings import Recording
from ganjax.gmvae.pose.survey import Survey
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
