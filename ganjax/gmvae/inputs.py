"""What a model takes in."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp

from ganjax.data.selection import Selection
from ganjax.gmvae import warps
from ganjax.nn.pixels import to_unit


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Inputs:
    shape: tuple[int, ...]
    """(features,) for vectors, (time, features) for windows, or (height, width, channels) for images."""
    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    """Along the last axis, networks see `(x - mean) / scale`."""
    straighten: bool = False
    classes: tuple[str, ...] = ()
    """What labels index."""
    tags: int = 0
    """The number of yes-or-no labels that an example has."""
    selection: Selection | None = None
    """How images were chosen and framed."""
    pose: Any = None
    """How tracks became windows, as a frozen dataclass of the pose package's. The VAE only keeps it."""

    @property
    def kind(self) -> Literal["vectors", "windows", "images"]:
        return "vectors" if len(self.shape) == 1 else "windows" if len(self.shape) == 2 else "images"

    @property
    def summary(self) -> str:
        what = "windows of pose tracks" if self.pose else self.kind
        return f"{what} of shape {'x'.join(map(str, self.shape))}"

    def prepare(self, x: jax.Array) -> jax.Array:
        """A stored batch as networks see it. Images of unsigned integers are divided by their maximum."""
        x = to_unit(x) if self.kind == "images" else x.astype(jnp.float32)
        x = (x - jnp.array(self.mean)) / jnp.array(self.scale)
        return jax.vmap(warps.straighten)(x) if self.straighten else x
