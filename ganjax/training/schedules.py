"""Factors on a learning rate or a loss's weight. Past the horizon, each keeps its last value."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from ganjax.types import require, require_positive

Schedule = Callable[[jax.Array, jax.Array], jax.Array]
"""A function from the step and the horizon (the stage's length) to a factor."""


@dataclasses.dataclass(frozen=True)
class Constant:
    """1 at every step."""

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        return jnp.ones(())


@dataclasses.dataclass(frozen=True)
class Cosine:
    """Cosine decay from 1 to `floor`, repeated `periods` times, with a linear warm-up of `warmup` steps."""

    periods: int = 1
    floor: float = 0.01
    warmup: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "periods")

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        phase = jnp.where(step < horizon, step / (horizon / self.periods) % 1, 1)
        factor = self.floor + (1 - self.floor) * (1 + jnp.cos(jnp.pi * phase)) / 2
        return factor * jnp.minimum((step + 1) / (self.warmup + 1), 1)


@dataclasses.dataclass(frozen=True)
class Halving:
    """Halves the factor at each of `milestones`, which are fractions of the stage's length."""

    milestones: tuple[float, ...] = (0.125, 0.25, 0.5, 0.75)

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        return 0.5 ** (step >= jnp.round(jnp.array(self.milestones) * horizon)).sum(dtype=jnp.float32)


@dataclasses.dataclass(frozen=True)
class OneCycle:
    """Linear from `start` up to 1, back to `start`, and down to `end` (Smith and Topin, 2017).

    `rise` and `fall` are fractions of the horizon, so the cycle finishes however long the run is.

    >>> [round(float(OneCycle()(step, 100)), 4) for step in (0, 45, 90, 100)]
    [0.1, 1.0, 0.1, 0.0001]
    """

    rise: float = 0.45
    fall: float = 0.45
    start: float = 0.1
    end: float = 1e-4

    def __post_init__(self) -> None:
        require_positive(self, "rise", "fall", "start", "end")
        require(self.rise + self.fall < 1, "rise and fall must add up to less than 1")

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        corners = jnp.array([0, self.rise, self.rise + self.fall, 1])
        return jnp.interp(step / horizon, corners, jnp.array([self.start, 1, self.start, self.end]))


@dataclasses.dataclass(frozen=True)
class LinearWarmup:
    """From 0 to 1 over this fraction of the horizon. A fraction of 0 gives 1 from the start."""

    fraction: float = 0.25

    def __post_init__(self) -> None:
        require(0 <= self.fraction <= 1, f"fraction must be from 0 to 1, not {self.fraction}")

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        return jnp.minimum(step / (self.fraction * horizon), 1) if self.fraction else jnp.ones(())


@dataclasses.dataclass(frozen=True)
class SigmoidWarmup(LinearWarmup):
    """From exactly 0 to exactly 1 along a logistic curve, over `fraction` of the horizon."""

    steepness: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "steepness")

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        progress = super().__call__(step, horizon)
        curve = jnp.tanh(self.steepness * (progress - 0.5) / 2) / jnp.tanh(self.steepness / 4)
        return jnp.where(progress % 1 == 0, progress, (1 + curve) / 2)
