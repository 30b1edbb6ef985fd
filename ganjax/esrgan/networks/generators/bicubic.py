"""The baseline of every paper."""

import jax

from ganjax.esrgan.networks.generators.architecture import Architecture
from ganjax.nn.resize import bicubic
from ganjax.types import require_positive


class Bicubic(Architecture):
    """MATLAB's bicubic enlargement, as a generator without parameters."""

    def __post_init__(self) -> None:
        require_positive(self, "scale")
        super().__post_init__()

    def forward(self, x: jax.Array) -> jax.Array:
        return bicubic(x, x.shape[1] * self.scale, x.shape[2] * self.scale)
