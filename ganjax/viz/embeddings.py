"""Codes in two dimensions, coloured by cluster."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def palette(count: int) -> np.ndarray:
    """(count, 3) uint8 colours that tell clusters apart. None is grey, which is kept for the unknown."""
    from matplotlib import colormaps

    dark, light = (np.delete(colormaps["tab20"](np.arange(i, 20, 2), bytes=True), 7, 0) for i in (0, 1))
    colours = np.concatenate([dark[:, :3], np.array([[40, 40, 110]], np.uint8), light[:, :3]])
    if count > len(colours):
        return colormaps["turbo"](np.arange(count) * 0.618 % 1, bytes=True)[:, :3]
    return colours[:count]


def plot(codes: np.ndarray, clusters: np.ndarray, count: int | None = None) -> "Figure":
    """The codes' first two principal components, with each cluster's number at its middle."""
    from matplotlib.figure import Figure

    centred = np.pad(codes - codes.mean(0), ((0, 0), (0, 1)))  # so that one dimension is enough
    points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    figure = Figure(figsize=(5.5, 4.6), layout="constrained")
    axes = figure.add_subplot(xlabel="first principal component", ylabel="second principal component")
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=5,
        c=palette(count or clusters.max() + 1)[clusters] / 255,
        linewidths=0,
        alpha=0.7,
    )
    for cluster in np.unique(clusters):
        x, y = np.median(points[clusters == cluster], 0)
        box = {"boxstyle": "round", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
        axes.text(x, y, str(cluster), ha="center", va="center", bbox=box)
    return figure


def picture(codes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The same as uint8 RGB."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(plot(codes, clusters))
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
