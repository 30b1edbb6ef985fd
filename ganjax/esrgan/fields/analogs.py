"""Constructed analogs: the detail that terrain and coasts tie to a place, which a convolution cannot know.

A model keeps a few coarse patterns from training, each with the fine error that its network left there. An
input is fitted as a combination of the patterns, and the same combination of their errors is added back.
"""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np

from ganjax.esrgan.model import Upscaler
from ganjax.io.fields import Grid
from ganjax.nn.resize import fill_holes

WINDOW = 2.0
"""The standard deviation of the local fit's Gaussian window, in coarse cells."""
GLOBAL_RIDGE, LOCAL_RIDGE = 0.01, 0.05
"""The penalties on the two fits' weights, as shares of the energy of what each one fits."""
FEW_CELLS = 16
"""The global penalty grows by this over the number of cells, since a small grid matches by chance."""


@dataclasses.dataclass(frozen=True)
class Analogs:
    """The patterns of one coarse grid. A model holds these arrays as `extras["analogs"]`."""

    ys: np.ndarray
    xs: np.ndarray
    coarse: np.ndarray
    """(rows, columns, variables, patterns)"""
    errors: np.ndarray
    """The same on the fine grid."""

    @classmethod
    def fit(cls, grid: Grid, examples: Iterable[tuple[np.ndarray, np.ndarray]], count: int) -> Self:
        """The `count` leading principal components of each variable's errors, from (coarse field, error)."""
        coarse, errors = (np.stack(x, -1) for x in zip(*examples, strict=True))
        coarse = np.moveaxis(fill_holes(np.moveaxis(coarse, -1, 0)), 0, -1)
        np.nan_to_num(errors, copy=False)
        products = sum(row.transpose(1, 2, 0) @ row.swapaxes(0, 1).astype(float) for row in errors)
        leading = np.linalg.eigh(products)[1][..., -count:].astype(np.float32)
        return cls(*grid, *(np.einsum("yxvn,vnk->yxvk", x, leading) for x in (coarse, errors)))

    @classmethod
    def of(cls, model: Upscaler) -> Self | None:
        """The model's own, if it has any."""
        return cls(**model.extras["analogs"]) if "analogs" in model.extras else None

    def added_to(self, model: Upscaler) -> Upscaler:
        return model.replace(extras=model.extras | {"analogs": dict(vars(self))})

    def suit(self, grid: Grid | None) -> bool:
        """Whether a coarse grid is theirs, to a twentieth of a cell."""
        return grid is not None and all(
            own.shape == given.shape and np.abs(own - given).max() <= np.abs(np.diff(own)).min() / 20
            for own, given in zip((self.ys, self.xs), grid, strict=True)
        )

    def only(self, variables: np.ndarray) -> Self:
        """The same, with nothing to add to the variables that are not marked."""
        return dataclasses.replace(self, errors=self.errors * variables[:, None])

    def correction(self, field: np.ndarray, wraps: bool) -> np.ndarray:
        """What to add to the network's result for a (rows, columns, variables) field on this grid.

        Ridge regression fits the field's finest detail with the patterns', first over the whole grid and
        then around each cell. The second fit scales the first one's weights, so a pattern that is foreign
        to the field, such as another level's, is not used where it happens to match.
        """
        from scipy import ndimage

        edges = {"mode": ("reflect", "wrap" if wraps else "reflect"), "axes": (0, 1)}

        def detail(x: np.ndarray) -> np.ndarray:
            return ndimage.laplace(ndimage.laplace(x.astype(float), **edges), **edges)

        def around(x: np.ndarray) -> np.ndarray:
            return ndimage.gaussian_filter(x, WINDOW, truncate=2.5, **edges)

        target, patterns = detail(fill_holes(field))[..., None], detail(self.coarse)
        penalty = GLOBAL_RIDGE + FEW_CELLS / field[..., 0].size
        overall = _ridge(_products(patterns, target).mean((0, 1)), penalty)
        patterns *= overall
        local = _ridge(around(_products(patterns, target - patterns.sum(-1, keepdims=True))), LOCAL_RIDGE)
        weights = (overall * (1 + local)).astype(np.float32)
        scale = len(self.errors) // len(field)
        blocks = self.errors.reshape(len(field), scale, -1, scale, *weights.shape[2:])
        return np.einsum("yixjvk,yxvk->yixjv", blocks, weights).reshape(self.errors.shape[:-1])


def _products(patterns: np.ndarray, target: np.ndarray) -> np.ndarray:
    both = np.concatenate([patterns, target], -1)
    return both[..., :, None] * both[..., None, :]


def _ridge(moments: np.ndarray, penalty: float) -> np.ndarray:
    """The patterns' weights, from means of `_products`. A constant field gets zeros."""
    gram, cross, energy = moments[..., :-1, :-1], moments[..., :-1, -1:], moments[..., -1:, -1:]
    ridge = penalty * energy + 1e-9 * np.einsum("...ii", gram)[..., None, None] + 1e-100
    return np.linalg.solve(gram + ridge * np.eye(gram.shape[-1]), cross)[..., 0]
