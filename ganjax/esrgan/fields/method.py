"""Training a generator of fields."""

import dataclasses
from typing import Any

import jax

from ganjax.esrgan.fields.crops import FieldCrops
from ganjax.esrgan.fields.network import FieldNetwork
from ganjax.esrgan.method import PixelPhase
from ganjax.esrgan.model import Upscaler
from ganjax.types import UserError, require
from ganjax.weights import Model


@dataclasses.dataclass(frozen=True)
class FieldPhase(PixelPhase):
    """`PixelPhase`, with the generator inside a `FieldNetwork`."""

    keep_means: bool | None = None
    """Whether each coarse cell's mean is kept. None for yes, unless the data has coarse fields of its own."""

    def _starting_model(self, key: jax.Array, data: Any, start: Model | None) -> Upscaler:
        require(isinstance(getattr(data, "main", data), FieldCrops), "FieldPhase needs the task Fields")
        if start is None:
            keep_means = not data.scale if self.keep_means is None else self.keep_means
            generator = self.generator and data.around(self.generator, keep_means)
        else:
            old = Upscaler.expect(start).generator
            if not isinstance(old, FieldNetwork):
                raise UserError("the starting model is not one of this recipe's (esrgan-finetune takes any)")
            names = [variable.name for variable in data.variables]
            require(names == old.names, f"the starting model is for {old.names}, but the data has {names}")
            old = old.using([True] * len(names))
            start = start.replace(generator=old)
            generator = old.clone(
                network=self.generator or old.network,
                keep_means=old.keep_means if self.keep_means is None else self.keep_means,
            )
        return PixelPhase._starting_model(dataclasses.replace(self, generator=generator), key, data, start)
