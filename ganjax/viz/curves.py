"""Runs' scalars against the step."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ganjax.io import files


def plot(rows: Sequence[dict[str, Any]], path: Path, by: str = "stage") -> None:
    """Writes a panel per scalar, from the rows of metrics.jsonl, with a colour for each value of `by`."""
    from matplotlib.figure import Figure

    lines: dict[str, dict[tuple[str, str], dict[int, float]]] = collections.defaultdict(
        lambda: collections.defaultdict(dict)
    )
    for row in rows:
        for name in row.keys() - {"stage", "step", by}:
            lines[name][row[by], row["stage"]][row["step"]] = row[name]
    labels = list(dict.fromkeys(row[by] for row in rows))
    height = max(math.ceil(len(lines) / 3), 1)
    figure = Figure(figsize=(12, 2.8 * height))
    figure.subplots_adjust(0.06, 0.16 / height, 0.98, 1 - 0.12 / height, wspace=0.25, hspace=0.4)
    for i, name in enumerate(sorted(lines, key=lambda name: (name != "loss", name)), 1):
        axes = figure.add_subplot(height, 3, i, title=name, xlabel="step" if i > len(lines) - 3 else "")
        handles = {}
        for (label, _), points in lines[name].items():
            style = f"C{labels.index(label)}{'.' if len(points) < 30 else ''}-"
            (handles[label.replace("$", r"\$")],) = axes.plot(list(points), list(points.values()), style)
        axes.legend(handles.values(), handles, frameon=False)
    with files.atomic(path) as temporary:
        figure.savefig(temporary, dpi=80)
