"""The perceptual loss: a distance between a frozen network's features (Johnson et al., 2016)."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp

from ganjax import backbones
from ganjax.losses import pixel
from ganjax.types import PyTree, UserError, require, require_choice


@dataclasses.dataclass(frozen=True)
class Perceptual:
    """The distance between a pretrained network's features before their activation, as in ESRGAN.

    Three channels are taken as RGB. With any other number, each channel is shown as a greyscale image.
    """

    network: Literal["vgg19", "vgg16", "resnet18", "resnet50", "none"] = "vgg19"
    weights: str | None = None
    """A file or hf:// address with torchvision's or timm's keys. None for the network's usual one."""
    levels: tuple[float, float, float, float, float] = (0.0, 0.0, 0.0, 0.0, 1.0)
    """The weight of the last features at each resolution: for VGG19, conv1_2, 2_2, 3_4, 4_4 and 5_4."""
    distance: Literal["l1", "l2"] = "l1"

    def __post_init__(self) -> None:
        require(len(self.levels) == 5 and any(self.levels), "levels must be five weights, not all zero")
        require_choice(self, "network", "distance")

    def load(self) -> PyTree:
        """The frozen weights that a call needs."""
        if self.network == "none":
            return None
        try:
            return backbones.load(self.network, self.weights)
        except UserError as error:
            raise UserError(
                f"the perceptual loss needs the weights of {self.network}: {error}\nChoose one of:\n"
                "  --perceptual.weights FILE   a .pth or .safetensors file of this network\n"
                f"  --perceptual.network NAME   another network: {', '.join(backbones.HUB)}\n"
                "  --perceptual.network none   no perceptual loss"
            ) from error

    def __call__(self, frozen: PyTree, a: jax.Array, b: jax.Array) -> jax.Array:
        """Returns the loss between two (batch, height, width, channels) arrays with values in about [0, 1].

        `frozen` is the result of `load`.
        """
        if self.network == "none":
            return jnp.zeros(())
        distance = {"l1": pixel.l1, "l2": pixel.l2}[self.distance]
        ours, theirs = (self.features(frozen, as_rgb(x)) for x in (a, b))
        terms = [
            weight * distance(x, y) for weight, x, y in zip(self.levels, ours, theirs, strict=True) if weight
        ]
        return jnp.stack(terms).sum()

    def features(self, frozen: PyTree, rgb: jax.Array) -> list[jax.Array]:
        """What is compared at each of the five levels."""
        return backbones.features(self.network, frozen, rgb)


def as_rgb(x: jax.Array) -> jax.Array:
    """Returns a batch of three channels unchanged, and otherwise makes a grey RGB image of each channel."""
    return x if x.shape[-1] == 3 else jnp.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:3], 1).repeat(3, -1)
