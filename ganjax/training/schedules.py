"""Factors on the learning rate, as functions of the step and of the stage's planned length."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from ganjax.types import require_positive

Schedule = Callable[[jax.Array, jax.Array], jax.Array]
"""(step, horizon) to a factor. Past the horizon, those here keep their last value."""


@dataclasses.dataclass(frozen=True)
class Constant:
    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        return jnp.ones(())


@dataclasses.dataclass(frozen=True)
class Cosine:
    """Half a cosine from 1 down to `floor`, `periods` times over, after a linear warm-up of so many steps."""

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
    """Halves the rate at each of these fractions of the horizon."""

    milestones: tuple[float, ...] = (0.125, 0.25, 0.5, 0.75)

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        return 0.5 ** (step >= jnp.round(jnp.array(self.milestones) * horizon)).sum(dtype=jnp.float32)
