"""A run's scalars against the step."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ganjax.io import files


def plot(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """Writes a panel per scalar and a line per stage, from the rows of metrics.jsonl."""
    from matplotlib.figure import Figure

    lines: dict[str, dict[str, dict[int, float]]] = collections.defaultdict(
        lambda: collections.defaultdict(dict)
    )
    for row in rows:
        for name in row.keys() - {"stage", "step"}:
            lines[name][row["stage"]][row["step"]] = row[name]
    stages = list(dict.fromkeys(row["stage"] for row in rows))
    height = max(math.ceil(len(lines) / 3), 1)
    figure = Figure(figsize=(12, 2.8 * height))
    figure.subplots_adjust(0.06, 0.16 / height, 0.98, 1 - 0.12 / height, wspace=0.25, hspace=0.4)
    for i, name in enumerate(sorted(lines, key=lambda name: (name != "loss", name)), 1):
        axes = figure.add_subplot(height, 3, i, title=name, xlabel="step" if i > len(lines) - 3 else "")
        for stage, points in lines[name].items():
            marker = "." if len(points) < 30 else ""
            axes.plot(list(points), list(points.values()), f"C{stages.index(stage)}{marker}-", label=stage)
        axes.legend(frameon=False)
    with files.atomic(path) as temporary:
        figure.savefig(temporary, dpi=80)
