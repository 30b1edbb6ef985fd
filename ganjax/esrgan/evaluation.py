"""Scores by the papers' protocol for photos, and in the data's units for fields."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ganjax.data import parts
from ganjax.esrgan import pairs
from ganjax.esrgan.model import Upscaler
from ganjax.esrgan.pairs import Pair
from ganjax.esrgan.upscaling import check, prepare, upscale_pictures
from ganjax.io.images import Picture
from ganjax.metrics import fidelity
from ganjax.types import PathLike, listing, naming, require


def evaluate(
    model: Upscaler,
    data: PathLike,
    *,
    split: parts.Choice | None = None,
    low: PathLike | None = None,
    alpha: float | None = None,
) -> dict[str, Any]:
    """The model's scores on a data set. `low` is a folder of small partners for its pictures."""
    model = prepare(model, alpha)
    name, found = parts.scored(data, pairs.open(data, low=low, scale=model.scale), split, model.splits)
    return score(model, list(found)) | {"split": name}


def score(model: Upscaler, pairs: Sequence[Pair]) -> dict[str, Any]:
    """`psnr` and `ssim`, with `scale` pixels cut from each border. Fields add figures for each channel."""
    least = -(-fidelity.WINDOW // model.scale) * model.scale + 2 * model.scale
    small = [pair.name for pair in pairs if min(pair.high.shape[:2]) < least]
    require(
        not small,
        listing(f"scores at x{model.scale} need {least} pixels a side, but these are smaller", small),
    )
    scores = _score_fields(model, pairs) if pairs[0].is_field else _score_photos(model, pairs)
    return {**scores, "count": len(pairs), "scale": model.scale}


def _outputs(model: Upscaler, pairs: Sequence[Pair]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(output, truth) without the borders."""
    inside = (slice(model.scale, -model.scale),) * 2
    for pair in pairs:
        low, high = pair.at(model.scale)
        with naming(pair.name):
            check(model, Picture(low))
        yield upscale_pictures(model, [Picture(low)])[0].pixels[inside], high[inside]


def _score_photos(model: Upscaler, pairs: Sequence[Pair]) -> dict[str, Any]:
    """Means of each picture's scores on luma."""
    scores = []
    for output, truth in _outputs(model, pairs):
        a, b, peak = fidelity.luma(output), fidelity.luma(truth), np.iinfo(truth.dtype).max
        scores.append((fidelity.psnr(np.mean((a - b) ** 2), peak), fidelity.ssim(a, b, peak)))
    psnr, ssim = np.mean(scores, 0).tolist()
    return {"psnr": psnr, "ssim": ssim}


def _score_fields(model: Upscaler, pairs: Sequence[Pair]) -> dict[str, Any]:
    """Errors are pooled over all known pixels. A channel's peak is its range over the true fields."""
    highs = np.fmax.reduce([np.fmax.reduce(pair.high, (0, 1)) for pair in pairs]).astype(np.float64)
    ranges = highs - np.fmin.reduce([np.fmin.reduce(pair.high, (0, 1)) for pair in pairs])
    peaks = np.where(ranges > 0, ranges, 1)
    squares, counts, ssims = np.zeros_like(peaks), np.zeros_like(peaks), []
    for output, truth in _outputs(model, pairs):
        # SSIM takes values to start at zero.
        a, b = (x.astype(np.float64) - (highs - ranges) for x in (output, truth))
        squares += np.nansum((a - b) ** 2, (0, 1))
        counts += (~np.isnan(a - b)).sum((0, 1))
        ssims += [fidelity.ssim(a[..., c], b[..., c], peak) for c, peak in enumerate(peaks)]
    require(counts.all(), "a channel has no known value to score")
    psnrs = list(map(fidelity.psnr, squares / counts, peaks))
    return {
        "psnr": float(np.mean(psnrs)),
        "ssim": None if np.isnan(ssims).all() else float(np.nanmean(ssims)),
        "rmse": np.sqrt(squares / counts).tolist(),
        "channel_psnr": psnrs,
        "range": peaks.tolist(),
    }
