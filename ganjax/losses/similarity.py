"""Full-reference image metrics as losses. Each compares two batches with values in about [0, 1]."""

import dataclasses

import jax

from ganjax.losses.perceptual import as_rgb
from ganjax.metrics import perceptual, structural
from ganjax.nn.replicas import mean
from ganjax.types import Params


@dataclasses.dataclass(frozen=True)
class LPIPS:
    """The mean of `ganjax.metrics.perceptual.lpips` (Zhang et al., 2018) over the batch."""

    weights: str | None = None
    """A local copy of its authors' `vgg.pth`. None downloads it."""
    vgg16: str | None = None
    """A file or hf:// address with torchvision's keys. None for timm's."""

    def load(self) -> Params:
        """The frozen weights that a call needs."""
        return perceptual.load_lpips(self.weights, self.vgg16)

    def __call__(self, frozen: Params, a: jax.Array, b: jax.Array) -> jax.Array:
        return mean(perceptual.lpips(frozen, as_rgb(a), as_rgb(b)))


@dataclasses.dataclass(frozen=True)
class DISTS:
    """The mean of `ganjax.metrics.perceptual.dists` (Ding et al., 2020) over the batch."""

    weights: str | None = None
    """A local copy of its authors' `weights.pt`. None downloads it."""
    vgg16: str | None = None
    """A file or hf:// address with torchvision's keys. None for timm's."""

    def load(self) -> Params:
        """The frozen weights that a call needs."""
        return perceptual.load_dists(self.weights, self.vgg16)

    def __call__(self, frozen: Params, a: jax.Array, b: jax.Array) -> jax.Array:
        return mean(perceptual.dists(frozen, as_rgb(a), as_rgb(b)))


def ms_ssim(a: jax.Array, b: jax.Array) -> jax.Array:
    """1 minus the mean multi-scale structural similarity (Zhao et al., 2017)."""
    return 1 - mean(structural.ms_ssim(a, b))
