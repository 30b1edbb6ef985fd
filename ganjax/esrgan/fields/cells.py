"""Coarse cells and the fine ones within them, for NumPy and JAX arrays of (..., rows, columns, variables)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_WITHIN = (-4, -2)


def block_means(fine: Any, scale: int) -> Any:
    """The mean of each coarse cell's known values. It is a hole if most of them are."""
    xp, blocks = fine.__array_namespace__(), _blocks(fine, scale)
    known = (~xp.isnan(blocks)).sum(_WITHIN, dtype=fine.dtype)
    return xp.nansum(blocks, _WITHIN) / xp.where(2 * known >= scale**2, known, np.nan)


def keep_means(fine: Any, coarse: Any, non_negative: Sequence[bool] = ()) -> Any:
    """The nearest field whose block means are `coarse`, and whose marked variables are nowhere below zero.

    The truth is such a field too, and they form a convex set, so this never increases the squared error.
    """
    xp, scale = fine.__array_namespace__(), fine.shape[-2] // coarse.shape[-2]
    blocks, means = _blocks(fine, scale), _blocks(coarse, 1)

    def mean(x: Any) -> Any:
        return x.mean(_WITHIN, keepdims=True)

    blocks = blocks + (means - mean(blocks))
    if any(non_negative):
        lowered, means = blocks, xp.maximum(means, 0)
        for _ in range(scale):  # Newton's method finds the shift after which clipping leaves the mean
            above = xp.maximum(mean((lowered > 0).astype(fine.dtype)), 1 / scale**2)
            lowered = lowered - (mean(xp.maximum(lowered, 0)) - means) / above
        clipped = xp.maximum(lowered, 0)
        wet = mean(clipped) > 1e-12 * (xp is not np)  # the gradient of the quotient has its square
        clipped = xp.where(wet, clipped * (means / xp.where(wet, mean(clipped), 1)), means)
        blocks = xp.where(np.array(non_negative), clipped, blocks)
    return blocks.reshape(fine.shape)


def _blocks(x: Any, scale: int) -> Any:
    *lead, rows, columns, variables = x.shape
    return x.reshape(*lead, rows // scale, scale, columns // scale, scale, variables)
