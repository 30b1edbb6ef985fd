"""Real-ESRGAN's second-order degradations (Wang et al., 2021), on the device.

Every example draws all its parameters afresh, sizes included, so no queue is needed to vary a batch.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from ganjax.esrgan import filters, jpeg

Range = tuple[float, float]


class _Dice:
    """Draws from one key, in turn."""

    def __init__(self, key: jax.Array) -> None:
        self._key, scalars = jax.random.split(key)
        self._scalars = iter(jax.random.uniform(scalars, (64,)))

    def between(self, low: float | jax.Array, high: float | jax.Array) -> jax.Array:
        return low + (high - low) * next(self._scalars)

    def chance(self, probability: float) -> jax.Array:
        return next(self._scalars) < probability

    def choice(self, *weights: float) -> jax.Array:
        return (next(self._scalars) >= np.cumsum(weights[:-1]) / sum(weights)).sum()

    def normal(self, shape: tuple[int, ...]) -> jax.Array:
        self._key, key = jax.random.split(self._key)
        return jax.random.normal(key, shape)


@dataclasses.dataclass(frozen=True)
class Round:
    """One round of blur, resize, noise and JPEG. The defaults are the first round's."""

    blur_chance: float = 1.0
    blur_sigma: Range = (0.2, 3.0)
    sinc_chance: float = 0.1
    resize_odds: tuple[float, float, float] = (0.2, 0.7, 0.1)
    """Of enlarging, shrinking and keeping the size."""
    resize_range: Range = (0.15, 1.5)
    gaussian_chance: float = 0.5
    """Otherwise the noise is shot noise."""
    noise_sigma: Range = (1.0, 30.0)
    """Out of 255."""
    shot_scale: Range = (0.05, 3.0)
    grey_noise_chance: float = 0.4
    jpeg_quality: Range = (30.0, 95.0)

    def damage(
        self, dice: _Dice, x: jax.Array, side: jax.Array | int, base: int
    ) -> tuple[jax.Array, jax.Array]:
        """Blurs, resizes to a random multiple of `base`, and adds noise. Returns the new side too."""
        x = filters.blur(x, jnp.where(dice.chance(self.blur_chance), self._kernel(dice), filters.IDENTITY))
        low, high = self.resize_range
        factor = jnp.stack([dice.between(1, high), dice.between(low, 1), jnp.ones(())])[
            dice.choice(*self.resize_odds)
        ]
        new = jnp.maximum(jnp.floor(base * factor), 1)
        x = filters.resize(x, side, new, math.ceil(base * max(high, 1)), dice.choice(1, 1, 1))
        return jnp.clip(x + self._noise(dice, jnp.clip(x, 0, 1)), 0, 1), new

    def compress(self, dice: _Dice, x: jax.Array) -> jax.Array:
        return jpeg.compress(x, dice.between(*self.jpeg_quality))

    def _kernel(self, dice: _Dice) -> jax.Array:
        radius = 3 + dice.choice(*[1] * 8)
        # Gaussian, generalised Gaussian and plateau; each round, then elliptical.
        family, elliptical = jnp.divmod(dice.choice(0.45, 0.25, 0.12, 0.03, 0.12, 0.03), 2)
        first, second = dice.between(*self.blur_sigma), dice.between(*self.blur_sigma)
        generalised = jnp.where(dice.chance(0.5), dice.between(0.5, 1), dice.between(1, 4))
        beta = jnp.stack([jnp.ones(()), generalised, dice.between(1, 2)])[family]
        sigmas = jnp.stack([first, jnp.where(elliptical, second, first)])
        smooth = filters.gaussian(sigmas, dice.between(-np.pi, np.pi), beta, family == 2)
        ringing = filters.sinc(dice.between(jnp.where(radius < 6, np.pi / 3, np.pi / 5), np.pi))
        return filters.truncate(jnp.where(dice.chance(self.sinc_chance), ringing, smooth), radius)

    def _noise(self, dice: _Dice, x: jax.Array) -> jax.Array:
        """Shot noise is drawn as a normal with the variance of a Poisson count of up to 256."""
        grey, noise = dice.chance(self.grey_noise_chance), dice.normal(x.shape)
        shot = jnp.sqrt(jnp.where(grey, x.mean(-1, keepdims=True), x) / 256) * dice.between(*self.shot_scale)
        spread = jnp.where(dice.chance(self.gaussian_chance), dice.between(*self.noise_sigma) / 255, shot)
        return spread * jnp.where(grey, noise[..., :1], noise)


@dataclasses.dataclass(frozen=True)
class Degradation:
    first: Round = Round()
    second: Round = Round(
        blur_chance=0.8,
        blur_sigma=(0.2, 1.5),
        resize_odds=(0.3, 0.4, 0.3),
        resize_range=(0.3, 1.2),
        noise_sigma=(1.0, 25.0),
        shot_scale=(0.05, 2.5),
    )
    final_sinc_chance: float = 0.8
    sharpen: bool = True
    """Whether the pictures that are degraded, and aimed at, get an unsharp mask first."""

    def sharpened(self, batch: jax.Array) -> jax.Array:
        return jax.vmap(filters.unsharp_mask)(batch) if self.sharpen else batch

    def __call__(self, key: jax.Array, x: jax.Array, scale: int) -> jax.Array:
        """One square picture in [0, 1], damaged, `scale` times smaller, and rounded to 8 bits."""
        dice, small = _Dice(key), len(x) // scale
        x, side = self.first.damage(dice, x, len(x), len(x))
        x, side = self.second.damage(dice, self.first.compress(dice, x), side, small)

        ringing = filters.truncate(filters.sinc(dice.between(np.pi / 3, np.pi)), 3 + dice.choice(*[1] * 8))
        jpeg_first = dice.chance(0.5)
        x = jnp.where(jpeg_first, self.second.compress(dice, x), x)
        x = filters.resize(x, side, small, small, dice.choice(1, 1, 1))
        x = filters.blur(x, jnp.where(dice.chance(self.final_sinc_chance), ringing, filters.IDENTITY))
        x = jnp.where(jpeg_first, x, self.second.compress(dice, x))
        return jnp.round(jnp.clip(x, 0, 1) * 255) / 255
