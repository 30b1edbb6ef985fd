"""The loss against the learning rate."""

from pathlib import Path

import numpy as np

from ganjax.io import files

SUFFIXES = (".png", ".svg", ".pdf")


def plot(
    rates: np.ndarray, losses: np.ndarray, smoothed: np.ndarray, suggestion: float | None, path: Path
) -> None:
    """Writes the curve, with room above its start to show the loss blowing up."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="learning rate", ylabel="loss")
    axes.plot(rates, losses, color="C0", alpha=0.3, label="each step")
    axes.plot(rates, smoothed, color="C0", label="smoothed")
    if suggestion:
        axes.axvline(suggestion, color="C1", linestyle="--", label=f"suggested: {suggestion:.2g}")
    if len(finite := losses[np.isfinite(losses)]) > 1 and (fall := finite[:10].max() - finite.min()):
        axes.set_ylim(finite.min() - 0.1 * fall, min(finite.max() + 0.1 * fall, finite.min() + 2.5 * fall))
    axes.legend(frameon=False)
    with files.atomic(path) as temporary:
        figure.savefig(temporary, dpi=100)
