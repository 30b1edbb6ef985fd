"""One self-contained HTML page. Users' text reaches it only through the template, which escapes it."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from ganjax.gmvae.pose import movements, stability
from ganjax.gmvae.pose.labelling import Labelled
from ganjax.gmvae.pose.tables import Tables
from ganjax.gmvae.sources import spread_out
from ganjax.metrics import clusters as monitors
from ganjax.viz import embeddings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STRIP, SHOWN = 1500, 6000
"""The columns of the longest recording's ethogram, and the most points in the embedding."""
UNKNOWN = (225, 225, 225)
GROUPS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933")


def render(tables: Tables, clips: Mapping[int, str], failures: Sequence[str]) -> str:
    """The report on a job's results. `clips` has the address of each cluster's clip, if it has one."""
    import jinja2

    model, results, animals, comparison = tables.model, tables.results, tables.animals, tables.comparison
    preparation, k = model.inputs.pose, model.clusters
    colours = np.vstack([embeddings.palette(k), UNKNOWN]).astype(np.uint8)
    seconds = [len(result.clusters) / result.recording.fps for result in results]
    codes, clusters, confidence = _some(results)
    shown = {
        name: _records(*tables.rows(name)) for name in tables.names if name not in ("bouts", "transitions")
    }
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    return template.render(
        preparation=preparation,
        failures=failures,
        animals=animals,
        tables=shown,
        fit=stability.record(model),
        stable=stability.STABLE,
        clips=clips,
        longest=max(seconds),
        recordings=[
            {"result": r, "seconds": s, "strip": _strip(r, colours, s / max(seconds))}
            for r, s in zip(results, seconds, strict=True)
        ],
        colours={c: f"#{bytes(colour).hex()}" for c, colour in zip(tables.shares, colours, strict=True)},
        movements=[movements.of(own[0], preparation) if own else None for own in tables.typical],
        used=monitors.clusters_used(clusters),
        confidence=confidence.mean(),
        entropy=monitors.neighbour_entropy(codes, clusters),
        dead=monitors.dead_units(codes),
        embedding=_png(embeddings.plot(codes, clusters, k)),
        usage=_png(_usage(np.array([animal.shares for animal in animals]), colours / 255)),
        bouts=_png(_bout_lengths(tables.lengths, colours[:-1] / 255)),
        transitions=_png(_transitions(np.sum([animal.transitions for animal in animals], 0))),
        comparison=comparison,
        group_colours=GROUPS,
        groups=comparison and _png(_groups(list(comparison.shares.values()))),
    )


def _records(header: tuple, *rows: tuple) -> list[dict[str, Any]]:
    """Each row by its columns' names, with None for NaN."""
    return [{name: x if x == x else None for name, x in zip(header, row, strict=True)} for row in rows]


def _some(results: Sequence[Labelled]) -> tuple[np.ndarray, ...]:
    """The codes, clusters and confidences of evenly spaced known frames."""
    known = [np.flatnonzero(result.clusters >= 0) for result in results]
    total, picked = sum(map(len, known)), []
    for result, frames in zip(results, known, strict=True):
        some = frames[spread_out(len(frames), SHOWN * len(frames) // total + 1)]
        picked.append((result.codes[some], result.clusters[some], result.confidence[some]))
    return tuple(map(np.concatenate, zip(*picked, strict=True)))


def _strip(result: Labelled, colours: np.ndarray, share: float) -> str:
    """An ethogram one pixel high, with the commonest cluster of the frames in each pixel."""
    from PIL import Image

    frames = len(result.clusters)
    width = min(frames, max(round(STRIP * share), 1))
    counts = np.zeros((width, len(colours)), int)
    np.add.at(counts, (np.arange(frames) * width // frames, result.clusters), 1)
    pixels, file = colours[counts.argmax(1)], io.BytesIO()
    Image.fromarray(pixels[None]).save(file, "png")
    return _address(file)


def _png(figure: "Figure") -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return _address(file)


def _address(file: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _by_cluster(count: int, size: tuple[float, float] = (5.5, 3.4), **labels: Any) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(**{"xlabel": "cluster"} | labels, xticks=range(0, count, count // 21 + 1))
    axes.set_xlim(-0.6, count - 0.4)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _by_share(count: int, size: tuple[float, float]) -> tuple["Figure", "Axes"]:
    """For the clusters, and last the unknown frames."""
    figure, axes = _by_cluster(count, size, ylabel="% of time")
    ticks = [int(tick) for tick in axes.get_xticks() if tick < count - 1]
    axes.set_xticks([*ticks, count - 1], [*map(str, ticks), "unknown"])
    return figure, axes


def _dots(axes: "Axes", places: np.ndarray, usage: np.ndarray, width: float, colour: str) -> None:
    """A dot for each of (animals, clusters), side by side."""
    offsets = width * ((np.arange(len(usage)) + 0.5) / len(usage) - 0.5)
    axes.scatter(
        places + offsets[:, None], 100 * usage, s=10, color=colour, linewidths=0, zorder=3, clip_on=False
    )


def _usage(usage: np.ndarray, colours: np.ndarray) -> "Figure":
    figure, axes = _by_share(len(colours), (5.5, 3.4))
    axes.bar(range(len(colours)), 100 * usage.mean(0), color=colours)
    if len(usage) > 1:
        _dots(axes, np.arange(len(colours)), usage, 0.5, "black")
    return figure


def _bout_lengths(bouts: list[np.ndarray], colours: np.ndarray) -> "Figure":
    figure, axes = _by_cluster(len(colours), ylabel="seconds")
    for c, lengths in enumerate(bouts):
        if len(lengths):
            least, low, median, high, most = np.percentile(lengths, [5, 25, 50, 75, 95])
            axes.vlines(c, least, most, "black", linewidth=1, zorder=0)
            axes.bar(c, high - low, 0.6, low, color=colours[c])
            axes.hlines(median, c - 0.3, c + 0.3, "black")
    axes.set_ylim(bottom=0)
    return figure


def _transitions(counts: np.ndarray) -> "Figure":
    figure, axes = _by_cluster(len(counts), (5.5, 4.6), xlabel="to cluster", ylabel="from cluster")
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=max(shares.max(), 1))
    axes.set_yticks(axes.get_xticks())
    figure.colorbar(image, label="% of the row's transitions")
    return figure


def _groups(tables: list[np.ndarray]) -> "Figure":
    count, width = tables[0].shape[1], 0.8 / len(tables)
    figure, axes = _by_share(count, (11, 3.4))
    for i, usage in enumerate(tables):
        places, colour = np.arange(count) - 0.4 + width * (i + 0.5), GROUPS[i % len(GROUPS)]
        axes.bar(places, 100 * usage.mean(0), 0.9 * width, color=colour, alpha=0.3)
        _dots(axes, places, usage, 0.7 * width, colour)
    return figure
