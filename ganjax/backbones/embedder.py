"""A frozen network that maps each image to a feature vector, for FID and related metrics."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np

from ganjax import backbones
from ganjax.backbones import dinov2, inception
from ganjax.io import files
from ganjax.nn import compute
from ganjax.types import Params, PathLike, UserError, require

Name = Literal["inception", "dinov2"]
HUB = {
    "inception": "hf://timm/inception_v3.tv_in1k/model.safetensors",
    "dinov2": "hf://facebook/dinov2-small/model.safetensors",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Embedder:
    """InceptionV3 or DINOv2 with its weights. `Embedder.load` makes one."""

    label: str
    """The network and its weights, in words."""
    digest: str
    """The start of the SHA-256 of the weights' file."""
    function: Callable[[Params, jax.Array], jax.Array]
    params: Params

    @classmethod
    def load(cls, name: Name, weights: PathLike | None = None) -> Self:
        """The network with the hub's weights, or with those of a file or another hf:// address."""
        require(name in HUB, f"backbone must be one of {', '.join(HUB)}, not {name!r}")
        path = files.locate(weights or HUB[name])
        state = backbones.read(path)
        function: Callable[[Params, jax.Array], jax.Array]
        try:
            if name == "dinov2":
                params, function = dinov2.convert(state), _dinov2
                label = f"DINOv2, {len(params['norm']['bias'])} wide"
            elif inception.is_standard(state):
                params, function = inception.convert(state), _standard_inception
                label = "InceptionV3, standard FID weights"
            else:
                params, function = inception.convert(state), _inception
                label = "InceptionV3, not the standard FID weights"
            jax.eval_shape(function, params, jax.ShapeDtypeStruct((1, 8, 8, 3), jnp.float32))
        except (KeyError, TypeError, ValueError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UserError(f"{weights or path} cannot serve as {name}: {fault}") from error
        return cls(label, backbones.digest(path), function, jax.device_put(params))

    def __call__(self, pictures: np.ndarray) -> jax.Array:
        """Features of uint8 grey or RGB (batch, height, width, channels), in float32 on every device."""
        require(
            pictures.dtype == np.uint8 and pictures.shape[-1] in (1, 3),
            f"a backbone takes 8-bit grey or RGB, not {pictures.shape[-1]} channel(s) of {pictures.dtype}",
        )
        return _embed(self.function, self.params, pictures)


_inception = functools.partial(inception.embed, standard=False)
_standard_inception = functools.partial(inception.embed, standard=True)


def _dinov2(params: Params, rgb: jax.Array) -> jax.Array:
    return dinov2.embed(params, (rgb - backbones.MEAN) / backbones.STD)


@functools.partial(jax.jit, static_argnums=0)
def _embed(
    function: Callable[[Params, jax.Array], jax.Array], params: Params, pictures: jax.Array
) -> jax.Array:
    with compute.using(compute.Compute.choose("float32")):
        return function(params, jnp.broadcast_to(pictures / np.float32(255), (*pictures.shape[:3], 3)))
