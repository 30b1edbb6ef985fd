"""Pure functions on any pytree of arrays. Leaves are paired by path, never by position."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ganjax.types import Params, PyTree, listing, require
from ganjax.weights.trees import check_match, flatten, map_paths, matching, unflatten


def interpolate(a: PyTree, b: PyTree, alpha: float | jax.Array | Mapping[str, float]) -> PyTree:
    """`(1 - alpha) * a + alpha * b`: network interpolation (Wang et al., 2019).

    `alpha` may map patterns to values. A leaf takes the first pattern that matches it, or else stays `a`'s.

    >>> interpolate({"w": 0.0, "b": 0.0}, {"w": 1.0, "b": 1.0}, 0.8)
    {'b': 0.8, 'w': 0.8}
    >>> interpolate({"w": 0.0, "b": 0.0}, {"w": 1.0, "b": 1.0}, {"w": 0.25})
    {'b': 0.0, 'w': 0.25}
    """
    paths = flatten(a)
    alphas: dict[str, Any]
    if isinstance(alpha, Mapping):
        alphas = {p: value for pattern, value in reversed([*alpha.items()]) for p in matching(paths, pattern)}
    else:
        alphas = dict.fromkeys(paths, alpha)
    return _combine([a, b], lambda path: (1 - alphas.get(path, 0), alphas.get(path, 0)))


def average(trees: Sequence[PyTree], weights: Sequence[float] | None = None) -> PyTree:
    """The mean of several trees, or their weighted mean.

    >>> average([{"w": 1.0}, {"w": 5.0}], weights=[3, 1])
    {'w': 2.0}
    """
    weights = [1.0] * len(trees) if weights is None else weights
    require(
        len(weights) == len(trees) and sum(weights) > 0, "each tree needs a weight, with a sum above zero"
    )
    shares = [weight / sum(weights) for weight in weights]
    return _combine(trees, lambda _: shares)


def difference(tuned: PyTree, base: PyTree) -> PyTree:
    """What fine-tuning added to `base`: a task vector (Ilharco et al., 2023).

    >>> difference({"w": 5.0}, {"w": 3.0})
    {'w': 2.0}
    """
    return _combine([tuned, base], lambda _: (1, -1))


def add(base: PyTree, *vectors: PyTree, scale: float = 1.0) -> PyTree:
    """`base + scale * sum(vectors)`. A negative scale takes a task away.

    >>> add({"w": 3.0}, {"w": 2.0}, {"w": 4.0}, scale=0.5)
    {'w': 6.0}
    """
    return _combine([base, *vectors], lambda _: (1, *[scale] * len(vectors)))


def _combine(trees: Sequence[PyTree], coefficients: Callable[[str], Sequence[float]]) -> PyTree:
    """A weighted sum in the first tree's types. Its integer leaves, such as counters, stay as they are."""
    for tree in trees[1:]:
        check_match(trees[0], tree)
    flats = [flatten(tree) for tree in trees]

    def combine(path: str, first: Any) -> Any:
        if not jnp.issubdtype(getattr(first, "dtype", type(first)), jnp.floating):
            return first
        factors = coefficients(path)
        finite = all(isinstance(c, jax.Array) or math.isfinite(c) for c in factors)
        require(finite, f"weights must be finite, not {factors}")
        if not hasattr(first, "dtype"):
            return sum(c * flat[path] for c, flat in zip(factors, flats, strict=True))
        wide = jnp.promote_types(first.dtype, np.float32)
        total: Any = sum(c * (flat[path] * wide.type(1)) for c, flat in zip(factors, flats, strict=True))
        return total.astype(first.dtype)

    return map_paths(combine, trees[0])


def select(tree: PyTree, *patterns: str) -> Params:
    """The leaves that any pattern matches, as nested dicts.

    >>> select({"first": {"kernel": 1, "bias": 2}, "last": {"kernel": 3}}, "kernel")
    {'first': {'kernel': 1}, 'last': {'kernel': 3}}
    """
    leaves = flatten(tree)
    chosen = matching(leaves, *patterns)
    return unflatten({path: leaf for path, leaf in leaves.items() if path in chosen})


def rename(tree: PyTree, rules: Mapping[str, str]) -> Params:
    r"""Rewrites paths with regular expressions, applied in turn, and returns nested dicts.

    >>> rename({"conv1": {"w": 1}}, {r"conv(\d)": r"layers/\1", "w$": "kernel"})
    {'layers': {'1': {'kernel': 1}}}
    """
    leaves = flatten(tree)
    paths = list(leaves)
    for pattern, replacement in rules.items():
        require(any(re.search(pattern, path) for path in paths), f"{pattern!r} matches no leaf")
        paths = [re.sub(pattern, replacement, path) for path in paths]
    folders = {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}
    clashes = [
        f"{old} -> {new}"
        for old, new in zip(leaves, paths, strict=True)
        if paths.count(new) > 1 or new in folders
    ]
    require(not clashes, listing("renaming would lose leaves", clashes))
    return unflatten(dict(zip(paths, leaves.values(), strict=True)))


def graft(target: PyTree, donor: PyTree, *patterns: str) -> PyTree:
    """`target`, with the donor's leaves wherever a pattern matches. With no pattern, all the donor's.

    >>> graft({"body": 0, "head": 0}, {"body": 1, "head": 1}, "body")
    {'body': 1, 'head': 0}
    """
    ours, theirs = flatten(target), flatten(donor)
    chosen = matching(ours | theirs, *patterns) if patterns else set(theirs)
    ours, theirs = ({path: leaf for path, leaf in side.items() if path in chosen} for side in (ours, theirs))
    check_match(ours, theirs, "the donor does not fit")
    return map_paths(theirs.get, target)


def mask(tree: PyTree, *patterns: str) -> PyTree:
    """True for each leaf that a pattern matches, as `optax.selective_transform`'s `freeze_mask` wants.

    >>> mask({"first": {"kernel": 1.0}, "last": {"kernel": 2.0}}, "first")
    {'first': {'kernel': True}, 'last': {'kernel': False}}
    """
    chosen = matching(flatten(tree), *patterns)
    return map_paths(lambda path, _: path in chosen, tree)


def change_inputs(tree: PyTree, layer: str, channels: int | np.ndarray, *, group: int = 1) -> PyTree:
    """Gives the layer that the pattern matches another number of input channels.

    `channels` is an (old, new) matrix that makes the old inputs from the new ones, or a count. With a
    count, the layer responds to equal channels (grey) as it did before. `group` is the number of adjacent
    inputs that belong to one channel, as after a pixel unshuffle.

    >>> change_inputs({"first": {"kernel": np.array([[1.0], [2.0], [3.0]])}}, "first", 1)
    {'first': {'kernel': array([[6.]])}}
    """

    def change(leaf: Any) -> Any:
        if leaf.ndim < 2:
            return leaf
        old = leaf.shape[-2] // group
        matrix = _mixing(old, channels) if isinstance(channels, int) else np.asarray(channels)
        require(len(matrix) == old, f"{layer} has {old} inputs, but the matrix has {len(matrix)} rows")
        return np.kron(matrix, np.eye(group)).T.astype(leaf.dtype) @ leaf

    return _edit(tree, layer, change)


def change_outputs(tree: PyTree, layer: str, channels: int | np.ndarray, *, group: int = 1) -> PyTree:
    """Gives the layer that the pattern matches another number of output channels, bias included.

    `channels` is a (new, old) matrix that makes the new outputs from the old ones, or a count. Fewer
    channels are means of the old ones, and more are repeats. `group` is as in `change_inputs`.

    >>> change_outputs({"last": {"bias": np.array([1.0, 2.0, 6.0])}}, "last", 1)
    {'last': {'bias': array([3.])}}
    """

    def change(leaf: Any) -> Any:
        old = leaf.shape[-1] // group
        matrix = _mixing(channels, old) if isinstance(channels, int) else np.asarray(channels)
        require(matrix.shape[1] == old, f"{layer} has {old} outputs, but the matrix has shape {matrix.shape}")
        return leaf @ np.kron(matrix, np.eye(group)).T.astype(leaf.dtype)

    return _edit(tree, layer, change)


def _mixing(rows: int, columns: int) -> np.ndarray:
    """A matrix whose rows sum to one, and which deals the larger side out over the smaller in turn."""
    require(min(rows, columns) > 0, "a layer needs at least one channel")
    links = np.subtract.outer(np.arange(rows), np.arange(columns)) % min(rows, columns) == 0
    return links / links.sum(1, keepdims=True)


def _edit(tree: PyTree, pattern: str, change: Callable[[Any], Any]) -> PyTree:
    chosen = matching(flatten(tree), pattern)
    return map_paths(lambda path, leaf: change(leaf) if path in chosen else leaf, tree)
