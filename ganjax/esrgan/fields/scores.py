"""Scores of fields, in their own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ganjax.esrgan.pairs import Pair
from ganjax.metrics import fidelity, spectra
from ganjax.nn.resize import fill_holes
from ganjax.types import require

Row = dict[str, Any]
MOST_BINS = 64


class FieldScores:
    """Errors are pooled over all known cells. A channel's peak is its range over the true fields."""

    def __init__(self, found: Sequence[Pair], scale: int) -> None:
        highs = np.fmax.reduce([np.fmax.reduce(pair.high, (0, 1)) for pair in found]).astype(np.float64)
        self._lows = np.fmin.reduce([np.fmin.reduce(pair.high, (0, 1)) for pair in found])
        self._peaks = np.where(highs > self._lows, highs - self._lows, 1)
        side = min(min(pair.high.shape[:2]) // scale * scale - 2 * scale for pair in found)
        self._bins = min(side // 2, MOST_BINS)
        self._names = [v.name for v in found[0].variables] or [str(i + 1) for i in range(len(highs))]

    def row(self, output: np.ndarray, truth: np.ndarray) -> Row:
        a, b = (x.astype(np.float64) - self._lows for x in (output, truth))  # SSIM takes values from zero up
        holes = np.isnan(a - b)
        filled = [fill_holes(np.where(holes, np.nan, x)) if holes.any() else x for x in (a, b)]
        sums = {
            "squares": np.nansum((a - b) ** 2, (0, 1)),
            "errors": np.nansum(a - b, (0, 1)),
            "counts": (~holes).sum((0, 1)),
            "ssims": [fidelity.ssim(a[..., c], b[..., c], peak) for c, peak in enumerate(self._peaks)],
            "energies": [spectra.energy(x, self._bins) for x in filled],
        }
        return (self.pooled([sums]) if np.all(sums["counts"]) else {}) | sums

    def pooled(self, rows: Sequence[Row]) -> Row:
        keys = ("squares", "errors", "counts", "ssims", "energies")
        squares, errors, counts, ssims, energies = (np.array([row[k] for row in rows]) for k in keys)
        require(counts.any(0).all(), "a channel has no known value to score")
        mses, (found, truth) = squares.sum(0) / counts.sum(0), energies.mean(0)
        lists = {"rmse": np.sqrt(mses).tolist(), "bias": (errors.sum(0) / counts.sum(0)).tolist()}
        psnrs = list(map(fidelity.psnr, mses, self._peaks))
        return {
            "psnr": float(np.mean(psnrs)),
            "ssim": None if np.isnan(ssims).all() else float(np.nanmean(ssims)),
            **{
                f"{k}_{name}": x
                for k, values in lists.items()
                for name, x in zip(self._names, values, strict=True)
            },
            "spectrum_distance": spectra.distance(found, truth),
            "spectrum_excess": float(spectra.ratios(found, truth).max()),
            "variables": self._names,
            **lists,
            "channel_psnr": psnrs,
            "range": self._peaks.tolist(),
        }

    def plot(self, rows: Mapping[str, Sequence[Row]], scale: int) -> np.ndarray:
        """Each model's spectrum, from its rows, beside the truth's."""
        from ganjax.viz.spectra import plot

        means = {name: np.mean([row["energies"] for row in own], 0) for name, own in rows.items()}
        return plot(
            {name: x[0] for name, x in means.items()}, next(iter(means.values()))[1], self._names, scale
        )
