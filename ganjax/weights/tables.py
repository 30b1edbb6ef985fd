"""Trees of weights as text."""

from typing import Any

import numpy as np

from ganjax.types import PyTree
from ganjax.weights.trees import flatten


def table(tree: PyTree, other: PyTree = None) -> str:
    """A row for each leaf. Given `other`, a last column tells how its leaf differs (root mean square).

    >>> print(table({"w": np.ones((2, 3)), "b": np.zeros(3)}, {"w": np.full((2, 3), 1.5)}))
    path   shape   type     count  mean  std  difference
    b      (3,)    float64  3      0     0    only in the first
    w      (2, 3)  float64  6      1     0    0.5
    total                   9
    """
    ours, theirs = flatten(tree), flatten(other)
    rows = [["path", "shape", "type", "count", "mean", "std", "difference"]]
    for path in ours | theirs:
        leaf = np.asarray(ours[path] if path in ours else theirs[path])
        values = leaf.astype(np.float64)
        statistics = [f"{leaf.size:,}", f"{values.mean():.3g}", f"{values.std():.3g}"]
        rows.append(
            [path, str(leaf.shape), str(leaf.dtype), *statistics, _compare(ours.get(path), theirs.get(path))]
        )
    rows.append(["total", "", "", f"{sum(map(np.size, ours.values())):,}", "", "", ""])
    rows = [row[:-1] for row in rows] if other is None else rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _compare(a: Any, b: Any) -> str:
    if a is None or b is None:
        return f"only in the {'first' if b is None else 'second'}"
    if np.shape(a) != np.shape(b):
        return f"shape {np.shape(b)}"
    return f"{np.sqrt(np.mean(np.square(np.asarray(a, np.float64) - np.asarray(b, np.float64)))):.3g}"
