"""Trees of weights as text."""

import dataclasses
from typing import Any

import numpy as np

from ganjax.types import PyTree
from ganjax.weights.trees import flatten


@dataclasses.dataclass
class _Difference:
    name: str
    difference: str


def table(tree: PyTree, other: PyTree = None) -> str:
    """clu's overview of the parameters. Given `other`, then how each leaf differs (root mean square).

    >>> print(table({"w": np.ones((2, 3)), "b": np.zeros(3)}, {"w": np.full((2, 3), 1.5)}))
    +------+--------+---------+------+------+-----+
    | Name | Shape  | Dtype   | Size | Mean | Std |
    +------+--------+---------+------+------+-----+
    | b    | (3,)   | float64 | 3    | 0.0  | 0.0 |
    | w    | (2, 3) | float64 | 6    | 1.0  | 0.0 |
    +------+--------+---------+------+------+-----+
    Total: 9 -- 72 bytes
    +------+-------------------+
    | Name | Difference        |
    +------+-------------------+
    | b    | only in the first |
    | w    | 0.5               |
    +------+-------------------+
    """
    from clu import parameter_overview

    ours, theirs = ({path: np.asarray(leaf) for path, leaf in flatten(t).items()} for t in (tree, other))
    overview = parameter_overview.get_parameter_overview(ours)
    if other is None:
        return overview
    rows = [_Difference(path, _compare(ours.get(path), theirs.get(path))) for path in ours | theirs]
    return f"{overview}\n{parameter_overview.make_table(rows)}"


def _compare(a: Any, b: Any) -> str:
    if a is None or b is None:
        return f"only in the {'first' if b is None else 'second'}"
    if np.shape(a) != np.shape(b):
        return f"shape {np.shape(b)}"
    return f"{np.sqrt(np.mean(np.square(np.asarray(a, np.float64) - np.asarray(b, np.float64)))):.3g}"
