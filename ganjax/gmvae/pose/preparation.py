"""How tracks become windows: what a user may choose, and what a model remembers."""

import dataclasses

from ganjax import config
from ganjax.gmvae import model
from ganjax.io.tracks.layout import MOST_CONFIDENT
from ganjax.types import require, require_positive


@dataclasses.dataclass(frozen=True)
class Settings:
    parts: tuple[str, ...] | None = None
    """None for all that move and are seen often enough."""
    centre: str | None = None
    """None for a part named like a centre, or else the middle of the axis."""
    axis: tuple[str, str] | None = None
    """The rear part and the front one, whose distance is the body length. None for tail base and nose."""
    animals: tuple[str, ...] | None = None
    """None for all, which are then clustered as one scene."""
    min_confidence: float = 0.5
    max_gap: float = 0.3
    """The longest gap that is filled, in seconds."""
    window: float = 0.5
    """In seconds."""
    rate: float | None = None
    """The frames a second to resample recordings to. None for the lowest of theirs, or 30 at most."""

    def __post_init__(self) -> None:
        require_positive(self, "window", "rate")
        require(
            0 <= self.min_confidence <= MOST_CONFIDENT,
            f"min_confidence must be from 0 to {MOST_CONFIDENT}, not {self.min_confidence}",
        )
        require(0 <= self.max_gap <= 60, f"max_gap must be from 0 to 60 seconds, not {self.max_gap}")
        require(self.window <= 60, f"window must be at most 60 seconds, not {self.window}")
        require((self.rate or 0) <= 1000, f"rate must be at most 1000, not {self.rate}")


@dataclasses.dataclass(frozen=True)
class Preparation:
    """The settings, with every choice made."""

    settings: Settings
    animals: tuple[str, ...] = config.free(("",))
    parts: tuple[str, ...] = ()
    axis: tuple[int, int] = (0, 1)
    centre: tuple[int, ...] = (0, 1)
    """The parts whose mean is the centre."""
    rate: float = 30.0
    template: tuple[tuple[float, float], ...] = config.free(())
    """Each part's usual place, forward and sideways from the rear of the axis, in body lengths."""
    fps: float | None = config.free(None)
    """The frame rate of the recordings that it was made for, if they had one in common."""

    def __post_init__(self) -> None:
        require(self.length <= 1000, f"a window has {self.length} frames, over 1000; lower window or rate")

    @property
    def length(self) -> int:
        """The frames in a window."""
        return max(round(self.settings.window * self.rate), 2)


CLASSES = (*model.CLASSES, Preparation, Settings)
"""What a model file may be built from, whether or not it is for tracks."""
