"""Crops of fields, and what a model has to know of their variables."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import numpy as np

from ganjax.esrgan.crops import Crops
from ganjax.esrgan.fields import limits
from ganjax.esrgan.fields.network import FieldNetwork, Quantity
from ganjax.esrgan.model import Scaling
from ganjax.esrgan.pairs import Pair
from ganjax.io.fields import Variable
from ganjax.types import require

CONTRAST = 0.25
"""What a typical step between fine cells becomes for the network."""


class FieldCrops(Crops):
    """The names are those of `Fields`'s settings. `whole` has the pairs with any strip that is held out."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        whole: Sequence[Pair],
        size: int,
        vectors: Sequence[str] | None,
        non_negative: Sequence[str],
    ) -> None:
        super().__init__(pairs, size)
        self.whole, self.variables = whole, pairs[0].variables
        names = [variable.name for variable in self.variables]
        vectors = _standard_vectors(self.variables) if vectors is None else vectors
        unknown = [name for name in (*vectors, *non_negative) if name not in names]
        require(not unknown, f"there is no variable {', '.join(unknown)}, only {', '.join(names)}")
        require(
            len(vectors) % 2 == 0 and len({*vectors} - {*non_negative}) == len(vectors),
            "--vectors takes pairs of different variables, the eastward one first, and none non-negative",
        )
        places = [names.index(name) for name in vectors]
        self.vectors = tuple(zip(places[::2], places[1::2], strict=True))
        self.non_negative = [name in non_negative for name in names]

    @functools.cached_property
    def scaling(self) -> Scaling:
        usual = super().scaling
        assert usual is not None
        return Scaling(tuple(np.where(self.non_negative, 0, usual.low).tolist()), usual.span)

    def around(self, network: nn.Module, keep_means: bool) -> FieldNetwork:
        """A generator for these fields."""
        return FieldNetwork(network.scale, network, self._quantities, self.vectors, keep_means)

    @functools.cached_property
    def _quantities(self) -> tuple[Quantity, ...]:
        def sums(pair: Pair) -> np.ndarray:
            steps = [np.diff(pair.high, axis=axis) / np.array(self.scaling.span) for axis in (0, 1)]
            return np.sum([[np.nansum(x**2, (0, 1)), (~np.isnan(x)).sum((0, 1))] for x in steps], 0)

        squares, counts = np.sum(list(map(sums, self.pairs)), 0)
        gains = CONTRAST / np.sqrt(np.maximum(squares / np.maximum(counts, 1), 1e-10))
        ranges = limits.extremes(pair.high for pair in self.pairs)[0].T.tolist()
        found = []
        for v, (low, high), gain, floor in zip(self.variables, ranges, gains, self.non_negative, strict=True):
            # Packing and spectral models leave rain a little below zero.
            require(not floor or low >= -0.01 * high, f"{v.name} is not non-negative: it reaches {low:.4g}")
            found.append(Quantity(v.name, v.units, (low, high), float(f"{gain:.3g}"), floor))
        return tuple(found)


def _standard_vectors(variables: Sequence[Variable]) -> list[str]:
    """The pairs that CF's standard names mark, such as eastward_wind and northward_wind."""
    standard = [variable.standard_name for variable in variables]
    names = {name: v.name for name, v in zip(standard, variables, strict=True) if standard.count(name) == 1}
    partners = {east: east.replace("eastward", "northward") for east in names if "eastward" in east}
    return [names[x] for east, north in partners.items() if north in names for x in (east, north)]
